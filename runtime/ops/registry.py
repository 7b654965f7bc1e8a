"""The table of ops. An op is one declaration: signature, shape rule and kernels together.

    @op("Cumsum(x: T, axis: Tidx; exclusive: bool = False) -> out: T", shape=shapes.same)
    def cumsum(x, axis, *, exclusive): ...

A kernel takes inputs by position and, by keyword, whichever attributes it names. It may also name
`scope` (a Scope) and `node` (a NodeName). It returns one item for each output, a list for a list
output; the results are converted to the declared dtypes. It never writes to an input.
"""

import enum
import functools
import importlib
import inspect
import itertools
import pkgutil
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.blas import within_threads
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import UnimplementedError, UnsupportedOpError
from tensorlet.core.locks import cached_property
from tensorlet.ops.halves import converted, is_half
from tensorlet.ops.signature import Attrs, Signature, group, parse, ungroup
from tensorlet.ops.symbols import Sizes

if TYPE_CHECKING:
    from tensorlet._ext.executor import Limits
    from tensorlet._ext.kernel import Kernel
    from tensorlet._ext.kernels.numeric.elementwise import ElementLoop

AnyFunction: TypeAlias = Callable[..., Any]
Decorated = TypeVar("Decorated", bound=AnyFunction)
Resource = TypeVar("Resource")


_HALVES_AS_SINGLES = dict.fromkeys(dtypes.HALVES, dtypes.FLOAT32)


class Effect(enum.Enum):
    """What the compiler may do with a node."""

    PURE = "fold it, merge it with its equals, move it or drop it"
    READS = "drop it if its results are unused; they depend on state or on chance"
    WRITES = "nothing: it runs, in program order"


class Trait(enum.Flag):
    """What the compiler may assume of an op.

    Attributes:
        ELEMENTWISE: Each element of the result comes from those at its place in the inputs,
            which broadcast. With `incompatible_shape_error` off, those that do not give a scalar.
        COMMUTATIVE: Its two inputs may swap, unless they are strings.
        MOVES: Its kernel only copies the elements of the inputs that have its result's type
            attribute, whatever their dtype, and makes up none.
        RESHAPES: The result is the first input's elements, in order.
        REDUCES: It combines the first input along the axes in the second, and has `keep_dims`.
        PACKS: It is the compiler's own, and lays weights out for a kernel.
        DATAFLOW: It is part of TF1's control flow, which `graph.dataflow` replaces.
    """

    NONE = 0
    ELEMENTWISE = enum.auto()
    COMMUTATIVE = enum.auto()
    MOVES = enum.auto()
    RESHAPES = enum.auto()
    REDUCES = enum.auto()
    PACKS = enum.auto()
    DATAFLOW = enum.auto()


class NodeName(NamedTuple):
    function: str
    name: str


class Scope(Protocol):
    """All that a kernel can reach beyond its inputs. Each loaded model has its own."""

    @property
    def limits(self) -> "Limits":
        """On any call that runs the model's nodes."""

    @property
    def precision(self) -> str:
        """How exactly its products with weights are computed."""

    def resource(self, key: Hashable, create: Callable[[], Resource]) -> Resource:
        """The resource with this key, created on first use."""

    def read_file(self, op: str, path: bytes) -> bytes:
        """Raises PermissionDeniedError outside the folders that the model may read."""

    def open_file(self, op: str, path: bytes, *, written: bool = False) -> BinaryIO:
        """As `read_file`, but seeks a `written` file in the folders that the model may write."""

    def remove_file(self, op: str, path: bytes) -> None:
        """Removes a file or an empty folder, within the folders that the model may write."""

    def write_file(self, op: str, path: bytes, contents: bytes) -> None:
        """Raises PermissionDeniedError outside the folders that the model may write."""


class Static(NamedTuple):
    """What a shape rule knows of an input.

    Attributes:
        value: Its contents, if they are constant.
        elements: For a few integers that are only partly known, an object array of sizes.
            A symbol there is never negative; None may be.
        items: For a tensor list, the shape of its items (see `compiler.lists`).
    """

    shape: Sizes
    value: Array | None = None
    elements: Array | None = None
    items: tuple[Sizes, ...] = (None,)


class Op:
    """An op's definition. See `op` for the fields."""

    gradient: AnyFunction | None = None
    """Set by the family's module of gradients, once that is needed. See `calculus`."""

    def __init__(
        self,
        declaration: str,
        kernel: AnyFunction | None = None,
        *,
        shape: AnyFunction | None = None,
        native: "Callable[..., Kernel | None] | None" = None,
        types: frozenset[str] | None = None,
        effect: Effect = Effect.PURE,
        widen: bool = False,
        native_types: Mapping[str, DType] | None = None,
        traits: Trait = Trait.NONE,
        loop: "ElementLoop | None" = None,
        loops: "Callable[[DType], ElementLoop | None] | None" = None,
        ufunc: np.ufunc | None = None,
        refuses: AnyFunction | None = None,
        needs: Sequence[str] = (),
    ) -> None:
        self.name = declaration.partition("(")[0]
        self.declaration = declaration
        self.kernel = kernel
        self.shape_rule = shape
        self.native = native
        self.types = types
        self.effect = effect
        self.widen = widen
        self.native_types = {**(_HALVES_AS_SINGLES if widen else {}), **(native_types or {})}
        self.traits = traits
        self.loop = loop
        self.loops = loops
        self.ufunc = ufunc
        self.refuses = refuses
        self.needs = needs

    def __repr__(self) -> str:
        return f"<op {self.declaration}>"

    @cached_property
    def signature(self) -> Signature:
        return parse(self.declaration)

    @cached_property
    def needs_scope(self) -> bool:
        """Whether its kernel keeps resources or opens files."""
        return self.kernel is not None and "scope" in _keyword_names(self.kernel)

    def check_types(self, attrs: Attrs) -> None:
        if self.types is not None and dtypes.name_of(attrs["T"]) not in self.types:
            raise UnimplementedError(f"{self.name} does not support {dtypes.name_of(attrs['T'])}")

    @property
    def kernel_has_keywords(self) -> bool:
        return bool(self.kernel and _keyword_names(self.kernel))

    def native_kernel(self, attrs: Attrs) -> "Kernel | None":
        kernel = None if self.native is None else self.native(**_keywords(self.native, attrs))
        if kernel is None or not self.native_types or "T" not in attrs:
            return kernel
        working = self.native_types.get(dtypes.name_of(attrs["T"]))
        if working is None:
            return kernel
        from tensorlet.ops.loops import converting  # which imports this module

        return converting(kernel, self, attrs, working)

    def python_kernel(
        self, attrs: Attrs, scope: Scope | None, node: NodeName
    ) -> Callable[..., Sequence[Any]] | None:
        """The kernel with its attributes applied, from flat inputs to flat outputs."""
        if self.kernel is None:
            return None
        keywords = _keywords(self.kernel, attrs | {"scope": scope, "node": node})
        kernel = self._flattened(functools.partial(self.kernel, **keywords), attrs)
        if self.widen:
            kernel = functools.partial(self._on_singles, kernel, attrs)
        return kernel if scope is None else within_threads(scope.limits.threads, kernel)

    def infer_shapes(self, attrs: Attrs, inputs: Sequence[Static]) -> Sequence[Sizes]:
        if self.shape_rule is None:
            return [None] * len(self.signature.output_dtypes(attrs))
        rule = functools.partial(self.shape_rule, **_keywords(self.shape_rule, attrs))
        return self._flattened(rule, attrs)(*inputs)

    def _flattened(self, function: AnyFunction, attrs: Attrs) -> Callable[..., Sequence[Any]]:
        inputs, outputs, _ = self.signature
        has_lists = any(argument.is_list for argument in inputs)

        def call(*flat: Any) -> Sequence[Any]:
            result = function(*(group(inputs, attrs, flat) if has_lists else flat))
            if len(outputs) == 1:
                return result if outputs[0].is_list else (result,)
            return ungroup(outputs, result) if outputs else ()

        return call

    def _on_singles(self, kernel: AnyFunction, attrs: Attrs, *inputs: Any) -> Sequence[Any]:
        """Runs a kernel with float32 in place of half precision."""
        halves = [is_half(getattr(value, "dtype", dtypes.RESOURCE)) for value in inputs]
        results: Sequence[Any] = kernel(
            *(
                converted(x, dtypes.FLOAT32) if half else x
                for x, half in zip(inputs, halves, strict=True)
            )
        )
        if not any(halves):
            return results
        pairs = zip(results, self.signature.output_dtypes(attrs), strict=True)
        return [converted(np.asarray(x), dtype) if is_half(dtype) else x for x, dtype in pairs]


def _keyword_names(function: AnyFunction) -> tuple[str, ...]:
    code = getattr(getattr(function, "func", function), "__code__", None)
    if code is None:
        return ()
    return tuple(code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount])


def _keywords(function: AnyFunction, attrs: Mapping[str, Any]) -> Attrs:
    """The attributes that a function names as keyword-only parameters."""
    return {name: attrs[name] for name in _keyword_names(function) if name in attrs}


_OPS: dict[str, Op] = {}
_module_of: dict[str, str] = {}


def _running_module() -> str:
    """The module whose import is declaring an op, through whichever helpers."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_globals["__name__"] if frame else __name__


def op(
    declaration: str,
    *,
    shape: AnyFunction | None = None,
    native: "Callable[..., Kernel | None] | None" = None,
    types: frozenset[str] | None = None,
    effect: Effect = Effect.PURE,
    widen: bool = False,
    native_types: Mapping[str, DType] | None = None,
    traits: Trait = Trait.NONE,
    loop: "ElementLoop | None" = None,
    loops: "Callable[[DType], ElementLoop | None] | None" = None,
    ufunc: np.ufunc | None = None,
    refuses: AnyFunction | None = None,
    needs: Sequence[str] = (),
) -> Callable[[Decorated], Decorated]:
    """Declares an op, and returns a decorator for its NumPy kernel, if it has one.

    Args:
        declaration: The signature, in the notation of `signature`.
        shape: Called as the kernel is, on Static inputs; returns what is certain of the
            outputs' shapes, if the kernel succeeds.
        native: Called with the attributes that it names; returns a native kernel or None. The
            NumPy kernel takes the inputs that the native one declines.
        types: The names of the dtypes that attribute T may be.
        effect: Whether the op reads or writes state.
        widen: Hand float16 and bfloat16 inputs to either kernel as float32.
        native_types: For the names of other dtypes that T may be, the dtype in which the native
            kernel computes them. Its inputs and outputs of type T are cast.
        traits: What the compiler may assume of it.
        loop: Our own loop, for an elementwise op on float32.
        loops: Gives our own loop for another dtype, or None.
        ufunc: The one whose loops serve the other dtypes. By default the kernel, if it is one.
        refuses: Marks the integers in its last input that are errors, which no loop can report.
        needs: The optional packages that it imports, unless `loop` serves. See `core.extras`.
    """
    definition = Op(
        declaration, shape=shape, native=native, types=types, effect=effect, widen=widen,
        native_types=native_types, traits=traits, loop=loop, loops=loops, ufunc=ufunc,
        refuses=refuses, needs=needs,
    )  # fmt: skip
    _OPS[definition.name], _module_of[definition.name] = definition, _running_module()

    def attach(kernel: Decorated) -> Decorated:
        definition.kernel = kernel
        if isinstance(kernel, np.ufunc):
            definition.ufunc = kernel
        return kernel

    return attach


FAMILIES = (
    "control", "arrays", "numeric", "layers", "state", "sparse", "text", "chance", "media",
    "algebra", "sequences", "training", "xla", "tokenizers", "forests", "eight_bit",
)  # fmt: skip
"""The packages that declare ops. The search for an op imports them in turn, the commonest first."""

# Searched before the rest, so that an ordinary model starts without importing whole families.
_USUAL = (
    "control.structural", "state.variables", "numeric.arithmetic", "numeric.products",
    "layers.activations", "arrays.reshaping", "numeric.reductions", "layers.convolution",
    "layers.pooling", "arrays.padding", "arrays.joining", "numeric.casts", "arrays.rearranging",
    "layers.normalization",
)  # fmt: skip


@functools.cache
def _modules(family: str) -> list[str]:
    """Those that declare ops. Gradients wait until something is differentiated."""
    package = importlib.import_module(f"{__package__}.{family}")
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    return [f"{package.__name__}.{name}" for name in names if not name.endswith("gradients")]


@functools.lru_cache(4096)
def find(name: str) -> Op | None:
    usual = [f"{__package__}.{module}" for module in _USUAL]
    for module in itertools.chain(usual, itertools.chain.from_iterable(map(_modules, FAMILIES))):
        if name in _module_of:
            break
        importlib.import_module(module)
    if name not in _module_of:
        return None
    importlib.import_module(_module_of[name])  # waits, if another thread is running the module
    return _OPS[name]


@functools.cache
def families() -> dict[str, str]:
    """Where each op is declared, such as "arrays.slicing". This imports them all."""
    find("")
    return {name: module.removeprefix(f"{__package__}.") for name, module in _module_of.items()}


def get(name: str) -> Op:
    found = find(name)
    if found is None:
        raise UnsupportedOpError(f"op {name} is not supported")
    return found
