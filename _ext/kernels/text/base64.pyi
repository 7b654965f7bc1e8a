from tensorlet._ext.kernel import Kernel

class Base64(Kernel):
    def __init__(self, *, decodes: bool, pad: bool = False) -> None: ...
