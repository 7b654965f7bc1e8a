"""`tensorlet run`: calls a signature once, or on each line of a JSON Lines file."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote

import numpy as np

from tensorlet.cli import serving_json, values
from tensorlet.cli.inputs import prepare_call
from tensorlet.cli.models import load_signature
from tensorlet.cli.terminal import blame, progress
from tensorlet.core import dtypes
from tensorlet.core.display import inert
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.functions.concrete import Signature

_Batch: TypeAlias = dict[int, dict[str, Array]]
"""Rows of equal shapes, by line number."""

_NOT_WITH_LINES = ("inputs", "input_exprs", "input_examples", "input_json", "outdir")


def main(options: Namespace) -> int:
    if options.input_jsonl:
        _run_lines(options)
    else:
        _run_once(options)
    return 0


def _run_once(options: Namespace) -> None:
    call = prepare_call(options)
    values.require_inputs(call.served.signature, call.inputs)
    with progress("running"):
        results = call.run()
    arrays = values.output_arrays(results)
    files = _save(arrays, options.outdir, options.overwrite) if options.outdir else {}
    if "instances" in call.request:
        count = len(call.request["instances"])
        print(json.dumps({"predictions": serving_json.predictions(results, count)}))
    elif call.request:
        print(json.dumps({"outputs": serving_json.outputs(results)}))
    elif options.json:
        print(json.dumps({"outputs": serving_json.columns(results)}))
    else:
        for key, array in arrays.items():
            print(f"Result for output key {inert(key)}:\n{array}")
            if key in files:
                print(f"Output {inert(key)} is saved to {files[key]}")


def _save(arrays: Mapping[str, Array], folder: Path, overwrite: bool) -> dict[str, Path]:
    # The model chooses the keys, so they must not be able to name another folder.
    files = {key: folder / f"{quote(key, safe=': $')}.npy" for key in arrays}
    for file in files.values():
        if file.exists() and not overwrite:
            raise FileExistsError(f"{str(file)!r} already exists; add --overwrite to replace it")
    folder.mkdir(parents=True, exist_ok=True)
    for key, array in arrays.items():
        # The format would need a pickle for these dtypes.
        plain = {"string": "S", "bfloat16": "float32"}.get(dtypes.name_of(array.dtype))
        np.save(files[key], array.astype(plain) if plain else array, allow_pickle=False)
    return files


def _run_lines(options: Namespace) -> None:
    for name in _NOT_WITH_LINES:
        if getattr(options, name):
            raise ValueError(f"--input_jsonl cannot be combined with --{name}")
    with serving_json.open_text(options.input_jsonl) as lines:
        signature = load_signature(options).signature
        fixed_sizes = [spec.shape[0] for spec in signature.input_specs if spec.shape]
        batch_size = next(filter(None, fixed_sizes), options.batch_size)
        batch = None
        for batch in _batches(signature, lines, batch_size):
            with progress(f"running line {min(batch):,}"):
                predictions = _predict(signature, batch)
            sys.stdout.writelines(json.dumps(each) + "\n" for each in predictions)
            sys.stdout.flush()
    if batch is None:
        raise ValueError(f"{options.input_jsonl}: it has no instances")


def _batches(signature: Signature, lines: Iterable[str], size: int) -> Iterator[_Batch]:
    batch: _Batch = {}
    shapes = None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        with blame(f"line {number}"):
            row = serving_json.row_inputs(signature, _parse_line(line))
        if batch and serving_json.shapes(row) != shapes:
            yield batch
            batch = {}
        batch[number], shapes = row, serving_json.shapes(row)
        if len(batch) == size:
            yield batch
            batch = {}
    if batch:
        yield batch


def _parse_line(line: str) -> Any:
    try:
        return serving_json.parse(line.rstrip())
    except json.JSONDecodeError as error:
        raise ValueError(
            f"it is not one JSON value in UTF-8: {error.msg} at column {error.colno} "
            f"of {error.doc!r:.60}"
        ) from None


def _predict(signature: Signature, batch: _Batch) -> list[Any]:
    """If the model rejects a batch, its rows run one by one to find the line at fault."""
    try:
        results = signature(**serving_json.stack(list(batch.values())))
    except InvalidArgumentError as error:
        if len(batch) == 1:
            raise InvalidArgumentError(f"line {min(batch)}: {error}") from None
        return [_predict(signature, {number: row})[0] for number, row in batch.items()]
    return serving_json.predictions(results, len(batch))
