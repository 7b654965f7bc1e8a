"""`tensorlet graph`: draws a function, with its calls inlined, through Graphviz."""

import shutil
import subprocess
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tensorlet.cli.catalog import Entry, list_entries
from tensorlet.cli.models import choose_signature, open_package
from tensorlet.cli.terminal import progress
from tensorlet.compiler.nodes import CONSTANT, is_loop, known
from tensorlet.compiler.support import is_supported
from tensorlet.core import dtypes
from tensorlet.core.display import inert
from tensorlet.graph.form import Graph, Node, Value

_DOT_SUFFIXES = ("", ".dot", ".gv")
_LONGEST_LINE = 60
_CONSTANTS_SHOWN = 4
_ITEMS_SHOWN = 4


def main(options: Namespace) -> int:
    with progress("reading the model"):
        entry = _choose(list_entries(open_package(options)), options)
        source = to_dot(entry.name, entry.graph())
    if options.output is None:
        print(source, end="")
    elif options.output.suffix in _DOT_SUFFIXES:
        options.output.write_text(source, encoding="utf-8")
    else:
        _render(source, options.output)
    return 0


def to_dot(name: str, graph: Graph) -> str:
    lines = [f"digraph {_quoted(name)} {{", 'node [shape=box, style=rounded, fontname="Helvetica"]']
    drawing = _Drawing()
    lines += drawing.block(graph, graph.arguments)
    for index, value in enumerate(graph.results):
        label = _quoted(f"result {index}", *_constants([value]))
        lines.append(f"result{index} [label={label}, shape=ellipse]")
        drawing.connect(value, f"result{index}")
    return "\n  ".join(lines + drawing.edges) + "\n}\n"


class _Drawing:
    """Edges are kept for the end, as one inside a cluster would pull both its nodes in."""

    def __init__(self) -> None:
        self.edges: list[str] = []
        self._ids: dict[Node, str] = {}

    def block(self, graph: Graph, arguments: Sequence[Value] = ()) -> Iterator[str]:
        for value in arguments:
            label = _quoted(value.node.name, dtypes.name_of(value.dtype or dtypes.VARIANT))
            yield f"{self._id(value.node)} [label={label}, shape=ellipse]"
        for node in graph.nodes:
            label = _quoted(node.op.name, node.name, *_constants(node.inputs))
            yield f"{self._id(node)} [label={label}{'' if is_supported(node) else ', color=red'}]"
            for value in node.inputs:
                self.connect(value, self._id(node))
            yield from self._clusters(node)

    def connect(self, value: Value, target: str, style: str = "solid") -> None:
        if value.node.op is not CONSTANT:
            port = f", taillabel={value.port}" if len(value.node.dtypes) > 1 else ""
            self.edges.append(f"{self._id(value.node)} -> {target} [style={style}{port}]")

    def _clusters(self, node: Node) -> Iterator[str]:
        for index, block in enumerate(node.blocks):
            role = ("condition", "body")[index] if is_loop(node) else f"branch {index}"
            yield f"subgraph cluster_{self._id(node)}_{index} {{"
            yield f"label={_quoted(f'{role} of {node.name}')}"
            yield from self.block(block, block.arguments if role == "body" else ())
            yield "}"
            for value in block.results:
                self.connect(value, self._id(node), "dashed")

    def _id(self, node: Node) -> str:
        return self._ids.setdefault(node, f"n{len(self._ids)}")


def _constants(values: Sequence[Value]) -> list[str]:
    """Constants would double the number of boxes, so they are written in their users'."""
    arrays = [each for each in map(known, values) if isinstance(each, np.ndarray)]
    return [
        repr(each.tolist())
        if each.size <= _ITEMS_SHOWN
        else f"{dtypes.name_of(each.dtype)}{list(each.shape)}"
        for each in arrays[:_CONSTANTS_SHOWN]
    ]


def _quoted(*lines: str) -> str:
    """A DOT string, within which backslashes, quotes and HTML entities would all be read."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    shortened = (
        line if len(line) <= _LONGEST_LINE else f"...{line[-_LONGEST_LINE:]}" for line in lines
    )
    return '"' + "\\n".join(inert(line).translate(escapes) for line in shortened) + '"'


def _choose(entries: list[Entry], options: Namespace) -> Entry:
    """Of a function with several traces, the first."""
    signatures = {each.name: each for each in entries if each.kind == "signature"}
    if options.function is None and (signatures or options.signature_def):
        return signatures[choose_signature(signatures, options.signature_def)]
    for entry in entries:
        if options.function in (entry.name, None):
            return entry
    raise ValueError(f"the model has no function {options.function!r}; `show --all` lists them")


def _render(source: str, output: Path) -> None:
    if shutil.which("dot") is None:
        raise FileNotFoundError("an image needs Graphviz's `dot`; install it, or write a .dot file")
    with progress("laying the graph out"):
        command = ["dot", f"-T{output.suffix[1:].lower()}"]
        done = subprocess.run(command, input=source.encode(), capture_output=True)
    if done.returncode:
        raise RuntimeError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    output.write_bytes(done.stdout)
