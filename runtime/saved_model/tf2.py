"""Revives the object graph of a TF2 model."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from tensorlet._ext.cell import Cell
from tensorlet.core import dtypes, errors
from tensorlet.core.checkpoint.slices import Slice
from tensorlet.core.dtypes import Array
from tensorlet.core.specs import shapes_compatible
from tensorlet.core.tensor_proto import decode_shape, decode_tensor
from tensorlet.functions.concrete import ConcreteFunction
from tensorlet.functions.polymorphic import LoadedFunction
from tensorlet.functions.variable import Variable
from tensorlet.graph.function import Library
from tensorlet.protos import SavedObject, SavedVariable
from tensorlet.saved_model import revived_types, saveables
from tensorlet.saved_model.objects import (
    Asset,
    AssetFile,
    CallableObject,
    LoadedObject,
    Optimizer,
    Resource,
    Saveable,
    SignatureMap,
    Unavailable,
)
from tensorlet.saved_model.package import Package
from tensorlet.saved_model.saved_functions import FunctionReviver

Item = TypeVar("Item")

_FUNCTION_KINDS = ("function", "bare_concrete_function")
_REFUSALS = (errors.UnimplementedError, errors.PermissionDeniedError)


def load_tf2(package: Package, library: Library) -> Any:
    """The root object. Each pass is a loop over the nodes, so depth and cycles do not matter."""
    loader = _Loader(package)
    loader.revive_objects()
    loader.revive_functions(library)
    loader.restore_variables()
    loader.attach_children()
    loader.prepare_resources()
    return loader.objects[0]


class _Loader:
    def __init__(self, package: Package) -> None:
        self.package = package
        self.path = str(package.path)
        self.nodes = list(package.object_graph.nodes)
        self.kinds = [node.WhichOneof("kind") for node in self.nodes]
        self.objects: list[Any] = [None] * len(self.nodes)
        self.setters: dict[int, revived_types.Setter] = {}

    def revive_objects(self) -> None:
        for index, (node, kind) in enumerate(zip(self.nodes, self.kinds, strict=True)):
            if kind in ("user_object", None):
                self.objects[index], self.setters[index] = _user_object(node)
            elif kind == "resource":
                self.objects[index], self.setters[index] = Resource(), Resource._attach
            elif kind not in _FUNCTION_KINDS:
                self.objects[index] = self._or_unavailable(self._data, node, kind)

    def revive_functions(self, library: Library) -> None:
        reviver = FunctionReviver(self.package.object_graph, library, self._capture, self.path)
        names: dict[int, str] = {}
        signatures: set[int] = set()
        for node, owner in zip(self.nodes, self.objects, strict=True):
            for child in node.children:
                names.setdefault(child.node_id, child.local_name)
                if type(owner) is SignatureMap:
                    signatures.add(child.node_id)
        for index, (node, kind) in enumerate(zip(self.nodes, self.kinds, strict=True)):
            if kind == "function":
                name = names.get(index, "function")
                self.objects[index] = self._or_unavailable(reviver.polymorphic, node.function, name)
            elif kind == "bare_concrete_function":
                revive = reviver.signature if index in signatures else reviver.concrete
                self.objects[index] = self._or_unavailable(revive, node.bare_concrete_function)

    def restore_variables(self) -> None:
        indices = [index for index, each in enumerate(self.objects) if type(each) is Variable]
        if not indices:
            return
        reader = self.package.variable_reader
        keys = [self.package.variable_checkpoint_key(index) for index in indices]
        for index, key, value in zip(indices, keys, reader.read_all(keys), strict=True):
            variable = self.objects[index]
            if value.dtype != variable.dtype or not shapes_compatible(value.shape, variable.shape):
                raise errors.DataLossError(
                    f"{reader.index_path!r} belongs to another model: it has {key!r} as "
                    f"{dtypes.name_of(value.dtype)} of shape {value.shape}, but the variable is "
                    f"{dtypes.name_of(variable.dtype)} of shape {variable.shape}"
                )
            variable.handle.store(value)

    def attach_children(self) -> None:
        for index, setter in self.setters.items():
            owner, node = self.objects[index], self.nodes[index]
            for child in node.children:
                try:
                    setter(owner, child.local_name, self._at(self.objects, child.node_id))
                except ValueError as error:
                    raise self._damage(f"child {child.local_name!r} is invalid: {error}") from error
            if type(owner) is Optimizer:
                for slot in node.slot_variables:
                    pair = slot.original_variable_node_id, slot.slot_variable_node_id
                    variables = [self._at(self.objects, each) for each in pair]
                    owner._slot_variables.setdefault(slot.slot_name, []).append(variables)

    def prepare_resources(self) -> None:
        """Creates each resource, restores its state and initializes it, in that order."""
        resources = []
        restorations = []
        for index in self.setters:
            owner = self.objects[index]
            if type(owner) is Resource:
                resources.append(owner)
                self._plan_resource(index, owner)
            else:
                restorations += self._restorations(index)
        for resource in resources:
            with contextlib.suppress(*_REFUSALS):
                _ = resource.handle
        for restore in restorations:
            restore()

    def _plan_resource(self, index: int, resource: Resource) -> None:
        handle, children = resource._handle, vars(resource)
        if "_create_resource" not in children:
            raise self._damage(f"the resource of node {index} has no function that creates it")
        try:
            handle.create(self._only_trace(children["_create_resource"]))
        except _REFUSALS:
            creator = self._only_trace(children["_create_resource"])
            handle.steps.append(functools.partial(handle.create, creator))
        try:
            handle.steps += self._restorations(index)
        except _REFUSALS as error:
            handle.steps.append(Unavailable(error))
        if "_initialize" in children:
            handle.steps.append(self._only_trace(children["_initialize"]))

    def _restorations(self, index: int) -> Iterator[Callable[[], None]]:
        """Reads the state of an object now, for functions that put it back later."""
        owner = self.objects[index]
        for name, proto in sorted(self.nodes[index].saveable_objects.items()):
            functions = proto.save_function, proto.restore_function
            saveable = Saveable(*(self._only_trace(self._at(self.objects, i)) for i in functions))
            if isinstance(owner, LoadedObject):
                owner._saveables[name] = saveable
            tensors = self._saved_state(index, name, saveable)
            yield functools.partial(saveables.call_flat, saveable.restore, *tensors)

    def _saved_state(self, index: int, name: str, saveable: Saveable) -> list[Array]:
        reader = self.package.variable_reader
        record = self.package.checkpoint_objects.get(index)
        if record is None or not record.attributes:
            raise errors.NotFoundError(
                f"{reader.index_path!r} has no state for node {index} of the object graph, so it "
                "is another model's"
            )
        path, marker, _ = record.attributes[0].checkpoint_key.rpartition(saveables.ATTRIBUTES)
        try:
            entries = list(saveables.current_state(name, saveable))
        except (AttributeError, LookupError, TypeError) as error:
            raise self._damage(f"function {saveable.save.name!r} cannot save: {error}") from None
        keys = [path + marker + entry.name for entry in entries]
        return reader.read_all(keys, [Slice.parse(entry.slice_spec.encode()) for entry in entries])

    def _data(self, node: SavedObject, kind: str) -> Any:
        if kind == "variable":
            return _variable(node.variable)
        if kind == "asset":
            declared = self._at(self.package.asset_files, node.asset.asset_file_def_index)
            asset = Asset(self.path)
            asset.file = AssetFile(self.package.asset_path(declared), self.package.files)
            return asset
        if kind == "constant":
            attrs = self.package.graph_def_node(node.constant.operation).attr
            if "value" not in attrs:
                raise errors.DataLossError(f"node {node.constant.operation!r} is not a constant")
            constant = decode_tensor(attrs["value"].tensor)
            constant.flags.writeable = False
            return constant
        raise errors.UnimplementedError("a tensor inside another function cannot be captured")

    def _capture(self, index: int) -> Any:
        if 0 <= index < len(self.objects):
            captured = self.objects[index]
            if type(captured) in (Variable, np.ndarray, Unavailable):
                return captured
            if type(captured) is Resource:
                return captured._handle
            if type(captured) is Asset:
                return captured.file
        raise errors.DataLossError(f"a function captures node {index}, which holds no tensor")

    def _only_trace(self, function: Any) -> ConcreteFunction:
        if isinstance(function, Unavailable):
            function()
        if isinstance(function, LoadedFunction) and function.concrete_functions:
            return function.concrete_functions[0]
        if isinstance(function, ConcreteFunction):
            return function
        raise self._damage(f"a resource needs a function, but has {function!r}")

    def _or_unavailable(self, revive: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return revive(*arguments)
        except errors.OpError as error:
            reason = str(error) if repr(self.path) in str(error) else f"in {self.path!r}, {error}"
            return Unavailable(type(error)(reason))

    def _at(self, items: Sequence[Item], index: int) -> Item:
        if not 0 <= index < len(items):
            raise self._damage(f"its object graph refers to item {index} of only {len(items)}")
        return items[index]

    def _damage(self, cause: str) -> errors.DataLossError:
        return errors.DataLossError(f"{self.path!r} is damaged: {cause}")


def _user_object(node: SavedObject) -> tuple[Any, revived_types.Setter]:
    if (revived := revived_types.deserialize(node.user_object)) is not None:
        return revived
    kind = LoadedObject
    if node.slot_variables:
        kind = Optimizer
    elif any(child.local_name == "__call__" for child in node.children):
        kind = CallableObject
    return kind(), kind._attach


def _variable(proto: SavedVariable) -> Variable:
    dtype = dtypes.from_number(proto.dtype)
    if dtype in (dtypes.VARIANT, dtypes.RESOURCE):
        raise errors.UnimplementedError(
            f"variable {proto.name!r} holds a {dtypes.name_of(dtype)}, which cannot be restored"
        )
    cell = Cell(dtype, proto.name or "Variable")
    return Variable.from_cell(cell, decode_shape(proto.shape), proto.trainable)
