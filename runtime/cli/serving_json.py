"""The JSON of TensorFlow Serving's predict API."""

import base64
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

import numpy as np

from tensorlet.cli import values
from tensorlet.cli.terminal import blame
from tensorlet.core import dtypes, nest
from tensorlet.core.composites import RaggedTensor, SparseTensor
from tensorlet.core.dtypes import Array
from tensorlet.core.specs import shapes_compatible
from tensorlet.functions.concrete import Signature


def open_text(path: str) -> TextIO:
    """Bytes that are not UTF-8 become an error later, when their line is known."""
    is_stdin = path == "-"
    source = 0 if is_stdin else path
    return open(source, encoding="utf-8-sig", errors="surrogateescape", closefd=not is_stdin)


def parse(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_object)


def read_request(path: str) -> dict[str, Any]:
    with open_text(path) as file, blame(path):
        try:
            request = parse(file.read())
        except json.JSONDecodeError as error:
            hint = "; JSON Lines go to --input_jsonl" if error.msg == "Extra data" else ""
            raise ValueError(f"it is not UTF-8 JSON: {error}{hint}") from None
        if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
            raise ValueError('expected an object with either "instances" or "inputs"')
    return request


def request_inputs(signature: Signature, request: Mapping[str, Any]) -> dict[str, Array]:
    if "inputs" in request:
        return values.convert(signature, _by_name(signature, request["inputs"]))
    if not isinstance(request["instances"], list) or not request["instances"]:
        raise ValueError('"instances" must be a list of at least one instance')
    rows: list[dict[str, Array]] = []
    for index, instance in enumerate(request["instances"]):
        with blame(f"instances[{index}]"):
            rows.append(row_inputs(signature, instance))
            if shapes(rows[-1]) != shapes(rows[0]):
                raise ValueError(f"it has shapes {shapes(rows[-1])}, the first {shapes(rows[0])}")
    return stack(rows)


def row_inputs(signature: Signature, instance: Any) -> dict[str, Array]:
    """One row of each input. A scalar may stand for a row of one value, as in Serving."""
    row = values.convert(signature, _by_name(signature, instance))
    values.require_inputs(signature, row)
    for name, array in row.items():
        declared = signature.inputs[name].shape
        if not declared or shapes_compatible(array.shape, declared[1:]):
            continue
        if array.ndim or any(size != 1 for size in declared[1:]):
            raise ValueError(f"input {name!r} has shape {array.shape}, not {declared[1:]}")
    return row


def shapes(row: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in row.items()}


def stack(rows: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def columns(results: Any) -> dict[str, Any]:
    """Each output as JSON, by key."""
    return {
        (key := values.output_key(path)): _encode(result, key.endswith("_bytes"))
        for path, result in nest.flatten_with_paths(results)
    }


def outputs(results: Any) -> Any:
    return _bare_if_alone(columns(results))


def predictions(results: Any, count: int) -> list[Any]:
    by_key = columns(results)
    for key, column in by_key.items():
        if not isinstance(column, list) or len(column) != count:
            raise ValueError(
                f'output {key!r} does not have one row for each instance; use the "inputs" form'
            )
    return [
        _bare_if_alone({key: column[index] for key, column in by_key.items()})
        for index in range(count)
    ]


def _object(pairs: list[tuple[str, Any]]) -> Any:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        ((repeated, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"key {repeated!r} appears twice")
    if fields.keys() == {"b64"}:
        with blame('"b64"'):
            return base64.b64decode("".join(str(fields["b64"]).split()), b"-_", validate=True)
    return fields


def _by_name(signature: Signature, given: Any) -> dict[str, Any]:
    if isinstance(given, dict):
        return given
    if len(signature.inputs) != 1:
        raise ValueError(f"expected an object with the keys {list(signature.inputs)}")
    return dict.fromkeys(signature.inputs, given)


def _bare_if_alone(by_key: dict[str, Any]) -> Any:
    return next(iter(by_key.values())) if len(by_key) == 1 else by_key


def _encode(result: Any, is_binary: bool) -> Any:
    if isinstance(result, RaggedTensor):
        return [_encode(row, is_binary) for row in result]
    if isinstance(result, SparseTensor):
        parts = zip(("indices", "values", "dense_shape"), result.components, strict=True)
        return {name: _encode(part, is_binary) for name, part in parts}
    if result is None:
        return None
    if result.dtype == dtypes.STRING:
        return np.vectorize(_string, [object])(result, is_binary).tolist()
    if result.dtype.kind == "c":
        return {"real": _encode(result.real, False), "imag": _encode(result.imag, False)}
    if dtypes.name_of(result.dtype) in dtypes.FLOATS - {"float64"}:
        # Through the shortest text, or 0.1 would print as 0.10000000149011612.
        return result.astype(np.float32).astype(str).astype(np.float64).tolist()
    return result.tolist()


def _string(string: bytes, is_binary: bool) -> str | dict[str, str]:
    text = string.decode(errors="ignore")
    if is_binary or text.encode() != string:
        return {"b64": base64.b64encode(string).decode()}
    return text
