"""The passes, in order. Each leaves a graph that is typed and sound."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from tensorlet._ext.cell import Cell
from tensorlet.compiler import canonical, fusion, kernels
from tensorlet.compiler.branches import flatten_branches
from tensorlet.compiler.chains import fuse_chains
from tensorlet.compiler.deferring import defer_products
from tensorlet.compiler.hoisting import hoist
from tensorlet.compiler.inference import Inference
from tensorlet.compiler.loops import prepare_loops
from tensorlet.compiler.nodes import Constants
from tensorlet.compiler.pruning import drop_sure_assertions, prune
from tensorlet.compiler.regions import fuse_regions
from tensorlet.compiler.rewriting import Context, rewrite
from tensorlet.compiler.variables import Variables, read_ahead, reshaped_by
from tensorlet.core.dtypes import Shape
from tensorlet.graph.form import Graph, Node


@dataclass
class Compilation:
    """An imported graph on its way to one schedule.

    Attributes:
        shapes: What may be assumed of the arguments.
        unsteady: The variables of which nothing may be.
        may_assume_nonempty: Whether no argument will be empty.
        speculates: Whether the prelude may take cheap work from blocks that may never run.
        fixed: The prelude's nodes, once they have left the graph.
    """

    graph: Graph
    constants: Constants
    shapes: Sequence[Shape]
    unsteady: Container[Cell] = ()
    may_assume_nonempty: bool = True
    speculates: bool = True
    variables: Variables = field(init=False)
    inference: Inference = field(init=False)
    fixed: list[Node] = field(default_factory=list)

    def passes(self) -> Iterator[str]:
        """Runs each pass, and then yields its name."""
        graph = self.graph
        self.variables = read_ahead(graph, self.unsteady, self.constants)
        self._infer()
        if defer_products(graph, self.constants):
            self._infer()
            prune(graph)
        drop_sure_assertions(graph)
        yield "infer"
        context = Context(self.constants, self.inference, self.speculates)
        rewrite(graph, canonical.RULES, context, always=True)
        self._prune()
        flatten_branches(graph)
        yield "canonicalise"
        for name, rules in fusion.PASSES.items():
            rewrite(graph, rules, context)
            yield name
        differentiates = any(node.origin.is_gradient for node in graph.walk())
        rewrite(graph, kernels.EXACT_RULES if differentiates else kernels.RULES, context)
        yield "choose kernels"
        prepare_loops(graph)
        self._prune()
        self.fixed = hoist(graph)
        yield "hoist"
        fuse_regions(graph)
        fuse_chains(graph)
        yield "fuse regions and chains"

    def _infer(self) -> None:
        """Written variables are assumed to keep their shapes, until a write shows otherwise."""
        for attempt in range(3):
            self.inference = Inference(self.variables.shapes, self.may_assume_nonempty)
            self.inference.run(self.graph, self.shapes)
            reshaped = reshaped_by(self.graph, self.variables)
            if not reshaped:
                return
            for cell in (
                self.variables.shapes.keys() - self.variables.reads if attempt else reshaped
            ):
                self.variables.forget(cell)

    def _prune(self) -> None:
        """The rewrite engine drops whatever else goes unused."""
        if any(node.blocks for node in self.graph.nodes):
            prune(self.graph)
