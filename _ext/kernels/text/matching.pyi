import enum

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.text.characters import CharacterTable

ACCEPT: int
EXHAUSTED: int
GROUPS: int
CLASSES_IN_TABLE: int

class Place(enum.IntEnum):
    TEXT_START = 1
    TEXT_END = 2
    LINE_START = 4
    LINE_END = 8
    WORD_EDGE = 16
    NO_WORD_EDGE = 32

class Automaton:
    def __init__(
        self,
        symbols: bytes,
        firsts: bytes,
        edges: bytes,
        tables: tuple[CharacterTable, ...],
        joins: int,
    ) -> None: ...

class Matches(Kernel):
    def __init__(self, automaton: Automaton) -> None: ...

class Replace(Kernel):
    def __init__(self, automaton: Automaton, rewrite: bytes, is_global: bool) -> None: ...
