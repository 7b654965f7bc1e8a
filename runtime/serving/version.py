"""One loaded version of a model, and the calls that it is asked to make."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from tensorlet._ext.predict_reader import PredictReader
from tensorlet._ext.quick_lane import Pace, QuickLane
from tensorlet.compiler import reached
from tensorlet.compiler.nodes import is_loop
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import FailedPreconditionError, OpError
from tensorlet.functions.concrete import Signature, flat_specs
from tensorlet.ops.registry import Effect
from tensorlet.protos import SignatureDef
from tensorlet.protos.serving_pb2 import ModelSpec, SignatureDefMap

DEFAULT_SIGNATURE = "serving_default"

_HARMLESS_EFFECTS = {"Assert", "CheckNumerics", "CheckNumericsV2", "Print", "PrintV2"}


class Endpoint:
    """A compiled signature, and what decides how its calls are scheduled.

    Attributes:
        changes_state: A call must then be made exactly once, so it is never batched or made up.
        is_batchable: As far as is known, each output has a row for each row of the inputs.
    """

    def __init__(self, key: str, signature: Signature) -> None:
        if not isinstance(signature, Signature):
            signature()  # It could not be revived, and raises the reason.
        signature.compiled()
        self.key = key
        self.signature = signature
        self.dtypes = {name: spec.dtype for name, spec in signature.inputs.items()}
        nodes = list(reached(signature.function).walk())
        writers = {
            node.op.name for node in nodes if node.op.effect is Effect.WRITES and not node.blocks
        }
        self.changes_state = bool(writers - _HARMLESS_EFFECTS)
        self.pace = Pace(has_loops=any(map(is_loop, nodes)))
        outputs = flat_specs(signature.structured_outputs)
        has_rows = all(spec.shape is None or spec.shape[:1] == (None,) for spec in outputs)
        self.is_batchable = has_rows and not self.changes_state


@dataclasses.dataclass(slots=True)
class Job:
    """A call to make. `respond` turns its results into the answer."""

    endpoint: Endpoint
    inputs: dict[str, Array]
    respond: Callable[[Any], Any]


class Version:
    """Every signature is compiled here, so that no request waits for that.

    Attributes:
        faults: Why each of the signatures that cannot run cannot.
    """

    def __init__(
        self, name: str, number: int, model: Any, definitions: Mapping[str, SignatureDef]
    ) -> None:
        self.name = name
        self.number = number
        # A copy, so that the rest of the model's file can be freed.
        self.definitions = SignatureDefMap(signature_def=definitions)
        self.endpoints: dict[str, Endpoint] = {}
        self.faults: dict[str, OpError] = {}
        for key, signature in getattr(model, "signatures", {}).items():
            if not key.startswith("__saved_model_"):
                try:
                    self.endpoints[key] = Endpoint(key, signature)
                except OpError as error:
                    self.faults[key] = error.with_traceback(None)
        if DEFAULT_SIGNATURE in self.faults:
            raise self.faults[DEFAULT_SIGNATURE]
        if not self.endpoints:
            raise next(iter(self.faults.values()), FailedPreconditionError("it has no signatures"))
        named = dict(self.endpoints)
        if DEFAULT_SIGNATURE in named:
            named[""] = named[DEFAULT_SIGNATURE]
        self.reader = PredictReader({name: each.dtypes for name, each in named.items()})
        self.quick_lane = QuickLane(
            self.reader.read, {name: (each.signature, each.pace) for name, each in named.items()}
        )

    def endpoint(self, key: str, absence: type[OpError]) -> Endpoint:
        """Serving's methods differ in the error that they give for an unknown signature."""
        key = key or DEFAULT_SIGNATURE
        if endpoint := self.endpoints.get(key):
            return endpoint
        if fault := self.faults.get(key):
            raise type(fault)(fault.message)
        raise absence(
            f'Serving signature name: "{key:.200}" not found in signature def; '
            f"the model has {sorted(self.endpoints)}"
        )

    def spec(self, signature: str = "") -> ModelSpec:
        return ModelSpec(name=self.name, version={"value": self.number}, signature_name=signature)
