"""`tensorlet compare`: the same call on tensorlet and on TensorFlow."""

import contextlib
import functools
import math
import os
import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from tensorlet.cli import check, values
from tensorlet.cli.catalog import serving, session_entries
from tensorlet.cli.inputs import Call, complete_call
from tensorlet.cli.models import tags_of
from tensorlet.cli.terminal import print_json, print_table, progress
from tensorlet.core.conversion import to_array
from tensorlet.core.display import duration
from tensorlet.core.errors import PermissionDeniedError
from tensorlet.engine.scope import DEFAULT_SCOPE
from tensorlet.saved_model.tf1 import Tf1Loader
from tensorlet.saved_model.tf1_graph import PrunedFunction
from tensorlet.testing.differences import Difference, difference

_TIMING_SECONDS = 0.5
_LEAST_CALLS = 3


def main(options: Namespace) -> int:
    call = complete_call(options)
    loader = Tf1Loader(call.served.package, DEFAULT_SCOPE)
    _refuse_harm(loader, call.served.key)
    with progress("running tensorlet"):
        ours = values.output_arrays(call.run())
        our_seconds = _median_seconds(call.run)
    with progress("running TensorFlow"):
        tf = _import_tensorflow()
        with _session(tf, loader, options.threads) as session:
            run = _bind(tf, session, loader, call)
            theirs = [to_array(each) for each in run()]
            their_seconds = _median_seconds(run)
    differences = {
        key: difference(actual, expected, options.rtol, options.atol)
        for (key, actual), expected in zip(ours.items(), theirs, strict=True)
    }
    measured = [each.largest for each in differences.values() if each.largest is not None]
    report = {
        "match": not any(each.complaint for each in differences.values()),
        "largest_difference": _finite(max(measured, default=None)),
        "outputs": {
            key: {"largest_difference": _finite(largest), "mismatch": complaint}
            for key, (largest, complaint) in differences.items()
        },
        "tensorlet_seconds": our_seconds,
        "tensorflow_seconds": their_seconds,
        "tensorflow_version": tf.__version__,
    }
    if options.json:
        print_json(call.describe() | report)
    else:
        call.print_description()
        _print(report, differences, options)
    return 0 if report["match"] else 1


def _refuse_harm(loader: Tf1Loader, key: str) -> None:
    """TensorFlow confines nothing, so it must not be the first to run such a node."""
    for entry in serving(key, session_entries(loader)):
        for finding in check.findings(loader.package, entry):
            if finding.reach not in (None, check.READS_FILES):
                raise PermissionDeniedError(
                    f"the model is not safe to run on TensorFlow: in {entry.kind} {entry.name!r}, "
                    f"{finding.problem}"
                )


def _import_tensorflow() -> ModuleType:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        import tensorflow as tf
    except ImportError as error:
        raise ImportError(
            f"compare needs TensorFlow; run `pip install tensorflow` first ({error})"
        ) from None
    tf.get_logger().setLevel("ERROR")
    module: ModuleType = tf
    return module


@contextlib.contextmanager
def _session(tf: ModuleType, loader: Tf1Loader, threads: int | None) -> Iterator[Any]:
    """A Session runs TF1 and TF2 models alike, and is how TensorFlow Serving runs them."""
    v1, package = tf.compat.v1, loader.package
    config = v1.ConfigProto(intra_op_parallelism_threads=threads, allow_soft_placement=True)
    try:
        with v1.Session(graph=tf.Graph(), config=config) as session:
            v1.saved_model.load(session, tags_of(package), str(package.path))
            _initialize_tables(session, loader)
            yield session
    except tf.errors.OpError as error:
        reason = error.message.partition("Original stack trace")[0].strip()
        raise RuntimeError(f"TensorFlow failed: {reason:.1000}") from None


def _bind(tf: ModuleType, session: Any, loader: Tf1Loader, call: Call) -> Callable[[], list[Any]]:
    """Unlike `session.run`, and like Serving, a callable takes any shapes and skips Python."""
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    key = call.served.key
    served = loader.signatures()[key]
    if not isinstance(served.function, PrunedFunction) or call.inputs.keys() - served.inputs.keys():
        raise ValueError(f"the SignatureDef {key!r} does not describe the model's function")
    feeds, fetches, targets, _ = served.function.cut
    # It cannot fetch a tensor that it feeds.
    tensors = [
        session.graph.get_tensor_by_name(name if ":" in name else f"{name}:0") for name in fetches
    ]
    options = CallableOptions(
        feed=feeds, fetch=[tf.identity(each).name for each in tensors], target=targets
    )
    inputs = served.defaults | call.inputs
    arrays = [np.asarray(inputs[name], order="C") for name in served.inputs]
    return functools.partial(session._make_callable_from_options(options), *arrays)


def _initialize_tables(session: Any, loader: Tf1Loader) -> None:
    """Of a model that has no main op, `tf.saved_model.load` does this, and a Session does not."""
    package = loader.package
    tables = package.collection("table_initializer").node_list.value
    if pending := [name for name in loader.initializer().cut.targets if name in tables]:
        paths = {each.tensor_info.name: package.asset_path(each) for each in package.asset_files}
        session.run(pending, paths)


def _median_seconds(run: Callable[[], object]) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + _TIMING_SECONDS
    while (start := time.perf_counter()) < deadline or len(times) < _LEAST_CALLS:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _finite(number: float | None) -> float | None:
    """JSON has no infinity."""
    return number if number is not None and math.isfinite(number) else None


def _print(report: dict[str, Any], differences: dict[str, Difference], options: Namespace) -> None:
    rows = [
        (key, "-" if largest is None else f"{largest:.3g}", complaint or "match")
        for key, (largest, complaint) in differences.items()
    ]
    print()
    print_table([("output", "largest difference", "verdict"), *rows])
    ours, theirs = report["tensorlet_seconds"], report["tensorflow_seconds"]
    ratio = f"{max(theirs / ours, ours / theirs):.1f}x {'faster' if ours < theirs else 'slower'}"
    print()
    print_table(
        [
            ("tensorlet", duration(ours), ratio),
            (f"TensorFlow {report['tensorflow_version']}", duration(theirs), ""),
        ]
    )
    verdict = "match" if report["match"] else "DO NOT match"
    print(f"\nThe outputs {verdict} within rtol={options.rtol:g} and atol={options.atol:g}.")
