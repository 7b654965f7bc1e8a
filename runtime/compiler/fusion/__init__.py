"""The passes that turn several canonical nodes into one."""

from tensorlet.compiler.canonical import sinking
from tensorlet.compiler.fusion import (
    activations,
    attention,
    epilogues,
    filters,
    rows,
    screening,
    subsampling,
)
from tensorlet.compiler.rewriting import RuleSet

PASSES = {
    "move work to filters": filters.rule,
    "fuse rows and attention": RuleSet(rows.rule, attention.rule),
    "sink views": sinking.after_layers,
    "fuse activations": activations.rule,
    "fuse epilogues": RuleSet(epilogues.rule, subsampling.strides),
    "skip what is dropped": RuleSet(subsampling.rule, screening.rule),
}
