"""Writing tensors as text, and printing it."""

import contextlib
import itertools
import math
import sys
from collections.abc import Sequence

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.text import numerals, strings
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import NotFoundError, require
from tensorlet.ops import shapes
from tensorlet.ops.registry import Effect, NodeName, Scope, op
from tensorlet.ops.text.strings import map_strings

MAX_WIDTH = 1_000_000
_USUAL_DECIMALS = 6
_FILE_SCHEME = "file://"
_ERROR_STREAMS = ("stderr", "log(info)", "log(warning)", "log(error)")
_ESCAPES = {code: f"\\{code:03o}" for code in [*range(32), 127]} | str.maketrans(
    {"\n": r"\n", "\r": r"\r", "\t": r"\t", '"': r"\"", "'": r"\'", "\\": "\\\\"}
)


def _native(
    *, T: DType, precision: int, scientific: bool, shortest: bool, width: int, fill: bytes
) -> Kernel | None:
    if width > 0 or scientific or shortest or fill:
        return None
    if T.kind in "iu":
        return strings.FormatIntegers() if precision < 0 else None
    decimals = _USUAL_DECIMALS if precision < 0 else precision
    return numerals.FormatFixed(decimals) if 0 < decimals <= numerals.MOST_DECIMALS else None


def _format_float(value: float, flag: bytes, width: int, conversion: bytes) -> bytes:
    """As C's printf, which keeps the sign of a NaN and pads only numbers with zeros."""
    if math.isfinite(value):
        return (b"%" + flag + b"*" + conversion) % (width, value)
    infinity = math.copysign(math.inf, value)
    text = (b"%" + flag.strip(b"0") + b"*f") % (width, infinity)
    return text.replace(b"inf", b"nan") if math.isnan(value) else text


@op(
    "AsString(input: T; precision: int = -1, scientific: bool = False, shortest: bool = False, "
    "width: int = -1, fill: bytes = '') -> output: string",
    shape=shapes.same,
    native=_native,
    types=dtypes.NUMBERS | {"bool", "string"},
    widen=True,
)
def as_string(
    x: Array, *, precision: int, scientific: bool, shortest: bool, width: int, fill: bytes
) -> Array:
    require(fill in (b"", b" ", b"+", b"-", b"0", b"#"), f"the fill cannot be {fill!r}")
    require(not (scientific and shortest), "cannot select both scientific and shortest notation")
    require(max(width, precision) <= MAX_WIDTH, f"width and precision are at most {MAX_WIDTH}")
    if x.dtype.kind in "biu":
        require(precision < 0 and not (scientific or shortest), f"{x.dtype} has only one notation")
    width = max(width, 0)
    digits = b".%d" % precision if precision >= 0 else b""
    conversion = digits + (b"g" if shortest else b"e" if scientific else b"f")

    def write(value: bytes | bool | int | float | complex) -> bytes:
        match value:
            case bytes():
                return (b"%" + fill + b"*" + digits + b"s") % (width, value) if width else value
            case bool():
                return b"true" if value else b"false"
            case int():
                flag = fill.strip(b"+ ") if x.dtype.kind == "u" else fill
                return (b"%" + flag + b"*d") % (width, value)
            case complex():
                return b"(%b,%b)" % (write(value.real), write(value.imag))
        return _format_float(value, fill, width, conversion)

    is_finite = x.dtype.kind == "f" and np.isfinite(x).all()
    template = b"%%%b%d%b" % (fill, width, conversion) if width else b"%" + fill + conversion
    return map_strings(template.__mod__ if is_finite else write, x.astype(object))


def _describe_element(value: object) -> bytes:
    if isinstance(value, bytes):
        return b'"%b"' % value.decode("latin-1").translate(_ESCAPES).encode("latin-1")
    if isinstance(value, np.floating):
        # The usual number of digits if that reads back exactly, else enough for any value.
        usual, enough = (15, 17) if value.dtype == dtypes.FLOAT64 else (6, 9)
        text = b"%.*g" % (usual, float(value))
        return text if type(value)(text) == value else b"%.*g" % (enough, float(value))
    return str(int(value) if isinstance(value, np.bool_) else value).encode()


def _summarize(x: Array, at_ends: int, depth: int = 0) -> bytes:
    """Nested brackets, with only the first and last items of a long dimension."""
    if x.ndim == 0:
        return _describe_element(x[()])
    spacing = b"\n" * (x.ndim - 1) + b" " * (depth + 1) if x.ndim > 1 else b" "

    def describe(start: int, stop: int) -> list[bytes]:
        return [_summarize(x[index, ...], at_ends, depth + 1) for index in range(start, stop)]

    if len(x) <= 2 * at_ends:
        return b"[%b]" % spacing.join(describe(0, len(x)))
    head = spacing.join(describe(0, at_ends))
    return b"[%b]" % spacing.join([head, b"...", *describe(len(x) - at_ends, len(x))])


def _describe(x: object, summarize: int) -> bytes:
    if not isinstance(x, np.ndarray):
        return repr(x).encode()
    if dtypes.name_of(x.dtype) in dtypes.HALVES:
        x = x.astype(np.float32)
    return _summarize(x, x.size if summarize < 0 else min(summarize, x.size))


@op(
    "StringFormat(inputs: *T; template: bytes = '%s', placeholder: bytes = '%s', "
    "summarize: int = 3) -> output: string",
    shape=shapes.scalar,
)
def format_string(
    inputs: Sequence[object], *, template: bytes, placeholder: bytes, summarize: int
) -> bytes:
    first, *texts = template.split(placeholder)
    require(len(texts) == len(inputs), f"{len(texts)} placeholders for {len(inputs)} inputs")
    described = (_describe(x, summarize) + text for x, text in zip(inputs, texts, strict=True))
    return first + b"".join(described)


def _print(text: bytes, stream: str) -> None:
    require(stream == "stdout" or stream in _ERROR_STREAMS, f"unknown output stream {stream!r}")
    file = sys.stdout if stream == "stdout" else sys.stderr
    print(text.decode(errors="backslashreplace"), end="", file=file, flush=True)


@op(
    "PrintV2(input: string; output_stream: string = 'stderr', end: bytes = '\\n')",
    effect=Effect.WRITES,
)
def print_string(text: Array, *, output_stream: str, end: bytes, scope: Scope) -> None:
    require(text.ndim == 0, f"only a scalar can be printed, not shape {text.shape}")
    if not output_stream.startswith(_FILE_SCHEME):
        _print(text.item() + end, output_stream)
        return
    path, earlier = output_stream.removeprefix(_FILE_SCHEME).encode(), b""
    with contextlib.suppress(NotFoundError), scope.open_file("PrintV2", path, written=True) as file:
        earlier = file.read()
    scope.write_file("PrintV2", path, earlier + text.item() + end)


@op(
    "Print(input: T, data: *U; message: bytes = '', first_n: int = -1, summarize: int = 3)"
    " -> output: T",
    shape=shapes.same,
    effect=Effect.WRITES,
)
def print_tensors(
    passed: object,
    data: Sequence[object],
    *,
    message: bytes,
    first_n: int,
    summarize: int,
    scope: Scope,
    node: NodeName,
) -> object:
    if first_n < 0 or next(scope.resource(("prints", node), itertools.count)) < first_n:
        _print(message + b" ".join(_describe(x, summarize) for x in data) + b"\n", "stderr")
    return passed
