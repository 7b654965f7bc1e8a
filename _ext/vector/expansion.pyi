from tensorlet._ext.vector.epilogue import Finishing

class Expansion(Finishing):
    def __init__(self, first: Finishing, window: object) -> None: ...
