"""Makes a call on an installed TensorFlow."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tensorlet.cli import check
from tensorlet.cli.catalog import list_entries, serving, session_entries
from tensorlet.cli.inputs import Call
from tensorlet.cli.models import tags_of
from tensorlet.core.conversion import to_array
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import PermissionDeniedError
from tensorlet.engine.scope import DEFAULT_SCOPE
from tensorlet.saved_model.tf1 import Tf1Loader
from tensorlet.saved_model.tf1_graph import PrunedFunction


class Reference(NamedTuple):
    """TensorFlow's flat results for the first call, and a function that calls again."""

    version: str
    api: str
    results: list[Array]
    run: Callable[[], Any]


@contextlib.contextmanager
def on_tensorflow(call: Call, threads: int | None) -> Iterator[Reference]:
    loader = Tf1Loader(call.served.package, DEFAULT_SCOPE)
    _refuse_harm(loader, call.served.key)
    tf = _import_tensorflow()
    try:
        with contextlib.ExitStack() as stack:
            api, run = "tf.saved_model.load", _loaded_call(tf, call, threads)
            if run is None:
                config = tf.compat.v1.ConfigProto(
                    intra_op_parallelism_threads=threads, allow_soft_placement=True
                )
                session = stack.enter_context(tf.compat.v1.Session(graph=tf.Graph(), config=config))
                api, run = "Session", _session_call(tf, session, loader, call)
            results = tf.nest.flatten(run(), expand_composites=True)
            arrays = [each.numpy() if tf.is_tensor(each) else each for each in results]
            flat = [to_array(each) for each in arrays if each is not None]
            yield Reference(tf.__version__, api, flat, run)
    except tf.errors.OpError as error:
        reason = error.message.partition("Original stack trace")[0].strip()
        raise RuntimeError(f"TensorFlow failed: {reason:.1000}") from None


def _refuse_harm(loader: Tf1Loader, key: str) -> None:
    """TensorFlow confines nothing, so it must not be the first to run such a node."""
    for entry in serving(key, [*list_entries(loader.package), *session_entries(loader)]):
        for finding in check.findings(loader.package, entry):
            if finding.reach not in (None, check.READS_FILES):
                raise PermissionDeniedError(
                    f"the model is not safe to run on TensorFlow: in {entry.kind} {entry.name!r}, "
                    f"{finding.problem}"
                )


def _import_tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        import tensorflow as tf
    except ImportError as error:
        raise ImportError(
            f"compare needs TensorFlow; run `pip install tensorflow` first ({error})"
        ) from None
    except AttributeError as error:
        raise ImportError(
            f"TensorFlow fails to import; is NumPy too new for it? ({error})"
        ) from None
    tf.get_logger().setLevel("ERROR")
    return tf


def _loaded_call(tf: Any, call: Call, threads: int | None) -> Callable[[], Any] | None:
    """None for the models that only a Session runs well."""
    package, key, _ = call.served
    if not package.object_graph.nodes:
        return None
    if threads:
        tf.config.threading.set_intra_op_parallelism_threads(threads)
    try:
        model = tf.saved_model.load(str(package.path), tags_of(package))
    except AttributeError:  # It cannot revive a Keras 2 optimizer.
        return None
    tensors = {name: tf.constant(array) for name, array in call.inputs.items()}
    return lambda: model.signatures[key](**tensors)


def _session_call(tf: Any, session: Any, loader: Tf1Loader, call: Call) -> Callable[[], Any]:
    """Unlike `session.run`, and like Serving, a callable does not enforce declared shapes."""
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    package, key, _ = call.served
    served = loader.signatures()[key]
    if not isinstance(served.function, PrunedFunction) or call.inputs.keys() - served.inputs.keys():
        raise ValueError(f"the SignatureDef {key!r} does not describe the model's function")
    tf.compat.v1.saved_model.load(session, tags_of(package), str(package.path))
    _initialize_tables(session, loader)
    feeds, fetches, targets, _ = served.function.cut
    names = [name if ":" in name else f"{name}:0" for name in fetches]
    # A callable cannot fetch a tensor that it feeds.
    copies = [tf.identity(session.graph.get_tensor_by_name(name)).name for name in names]
    options = CallableOptions(feed=feeds, fetch=copies, target=targets)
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
