"""Rewrite rules, a module a subject. Each keeps the answer, up to rounding."""

from tensorlet.compiler.rewriting import RuleSet
from tensorlet.compiler.rules import (
    activations,
    convolutions,
    dilations,
    epilogues,
    expansions,
    gates,
    gradients,
    layouts,
    normalizations,
    products,
    quantizations,
    simplifications,
    subsampling,
)

ALL = RuleSet(
    expansions.rule,
    gradients.rule,
    quantizations.rule,
    layouts.rule,
    simplifications.rule,
    normalizations.rule,
    products.rule,
    subsampling.rule,
    convolutions.rule,
    epilogues.rule,
    dilations.rule,
    activations.rule,
    gates.rule,
)
