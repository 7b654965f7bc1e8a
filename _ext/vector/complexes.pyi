from tensorlet._ext.kernels.numeric.elementwise import ElementLoop

REAL: ElementLoop
IMAGINARY: ElementLoop
JOIN: ElementLoop
DIVIDE: ElementLoop
