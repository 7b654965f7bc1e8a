from collections.abc import Iterable

from tensorlet.protos import NodeDef

class NodeIndex:
    def __init__(self, nodes: Iterable[NodeDef]) -> None: ...
    def find(self, name: str) -> NodeDef: ...
