"""The Python side of a step: its NumPy kernel, and the name that its errors carry."""

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet._ext.values import Failure
from tensorlet.core.errors import InvalidArgumentError, OpError, ResourceExhaustedError
from tensorlet.graph.form import Node

# How NumPy, our kernels and our rules object to a graph that is wrong.
_REJECTIONS = (ValueError, LookupError, TypeError, ArithmeticError, AttributeError, StopIteration)
_LOCATION = "\n\t[[at "


def explain(node: Node, error: BaseException) -> None:
    """Adds the node to an OpError, and raises one in place of other objections to it."""
    explained = _as_op_error(node, error)
    if explained is not None and explained is not error:
        try:
            raise explained from error
        finally:
            del explained  # or the traceback would hold the error in a cycle


def _as_op_error(node: Node, error: BaseException) -> OpError | None:
    message = str(error)
    if _LOCATION not in message:
        message += f"{_LOCATION}{node.describe()}]]"
    if isinstance(error, OpError):
        error.args = (message,)
        return error
    if isinstance(error, MemoryError | RecursionError):
        return ResourceExhaustedError(message)
    return InvalidArgumentError(message) if isinstance(error, _REJECTIONS) else None


class Site:
    """A node without its inputs, so that a plan does not keep the graph alive."""

    __slots__ = ("kernel", "node", "prepare")
    is_early = False

    def __init__(self, node: Node, prepare: Callable[[Node], Callable[..., Sequence[Any]]]) -> None:
        self.node = Node(node.op, (), node.attrs, node.dtypes, node.name, node.origin)
        self.prepare = prepare
        self.kernel: Callable[..., Sequence[Any]] | None = None

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        if self.kernel is None:
            self.kernel = self.prepare(self.node)
        for value in inputs:
            if type(value) is Failure:
                raise value.error()
        return self.kernel(*inputs)

    def explain(self, error: BaseException) -> None:
        explain(self.node, error)


class EarlySite(Site):
    """For a node moved out of a block that may never run: its error waits in its results."""

    __slots__ = ()
    is_early = True

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        try:
            return super().__call__(*inputs)
        except Exception as error:
            explained = _as_op_error(self.node, error)
            if explained is None:
                raise
            return [Failure(explained)] * len(self.node.dtypes)
