"""Unique names."""

from collections.abc import Iterable


class Names:
    """Hands out each name once: `x`, then `x_1`, `x_2`..."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._next_suffix = dict.fromkeys(taken, 1)

    def claim(self, wanted: str) -> str:
        name, next_suffix = wanted, self._next_suffix
        while name in next_suffix:
            name = f"{wanted}_{next_suffix[wanted]}"
            next_suffix[wanted] += 1
        next_suffix[name] = 1
        return name
