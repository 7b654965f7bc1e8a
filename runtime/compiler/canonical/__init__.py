"""Rules that bring each computation to one form, however it was spelled.

Each keeps the answer up to rounding, and none moves a term across another that it could cancel.
"""

from tensorlet.compiler.canonical import (
    arithmetic,
    broadcasts,
    compounds,
    contractions,
    convolutions,
    derivatives,
    heads,
    layouts,
    normalizations,
    orders,
    quantizations,
    recurrences,
    reductions,
    rolls,
    signals,
    sinking,
    slices,
    translations,
    vectors,
    views,
)
from tensorlet.compiler.rewriting import RuleSet

RULES = RuleSet(
    translations.rule,
    compounds.rule,
    views.rule,
    broadcasts.rule,
    arithmetic.rule,
    derivatives.rule,
    quantizations.rule,
    reductions.rule,
    vectors.rule,
    contractions.rule,
    heads.rule,
    normalizations.rule,
    layouts.rule,
    signals.rule,
    convolutions.rule,
    sinking.after_reductions,
    recurrences.rule,
    rolls.rule,
    slices.rule,
    orders.rule,
)
