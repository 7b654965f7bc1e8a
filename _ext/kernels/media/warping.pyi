import enum

from tensorlet._ext.kernel import Kernel

class FillMode(enum.IntEnum):
    CONSTANT = 0
    NEAREST = 1
    REFLECT = 2
    WRAP = 3

class Warp(Kernel):
    def __init__(self, mode: FillMode, is_bilinear: bool, has_fill: bool) -> None: ...
