import enum

from tensorlet._ext.kernel import Kernel

class Change(enum.IntEnum):
    TO_HSV = 0
    TO_RGB = 1
    HUE = 2
    SATURATION = 3

class Recolor(Kernel):
    def __init__(self, change: Change) -> None: ...
