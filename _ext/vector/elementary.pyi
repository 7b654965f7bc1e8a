from tensorlet._ext.kernels.numeric.elementwise import ElementLoop

LOOPS: dict[tuple[int, str], ElementLoop]
QUICK_LOOPS: dict[str, ElementLoop]
