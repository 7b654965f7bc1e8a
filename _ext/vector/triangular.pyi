from tensorlet._ext.kernel import Kernel

class Solve(Kernel):
    def __init__(self, lower: bool, adjoint: bool) -> None: ...

class Lu(Kernel):
    def __init__(self, index_type: int) -> None: ...

class SolveSquare(Kernel):
    def __init__(self, *, has_rhs: bool, adjoint: bool) -> None: ...
