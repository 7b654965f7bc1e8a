from tensorlet._ext.vector.epilogue import Finishing

class Depthwise(Finishing):
    def __init__(self, window: object) -> None: ...
