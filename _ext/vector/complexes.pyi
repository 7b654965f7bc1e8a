from tensorlet._ext.kernels.numeric.elementwise import ElementLoop

LOOPS: dict[int, dict[str, ElementLoop]]
QUICK_DIVISIONS: dict[int, ElementLoop]
