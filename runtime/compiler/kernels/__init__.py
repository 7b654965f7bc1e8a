"""Rules that choose a native kernel for each layer, and that pack its weights."""

from tensorlet.compiler.kernels import (
    convolutions,
    gradients,
    integers,
    narrow,
    others,
    products,
    quantized,
)
from tensorlet.compiler.rewriting import RuleSet

EXACT_RULES = RuleSet(products.rule, integers.rule, convolutions.rule, gradients.rule, others.rule)
RULES = RuleSet(narrow.rule, quantized.rule, EXACT_RULES)
