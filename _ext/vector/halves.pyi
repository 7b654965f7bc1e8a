from tensorlet._ext.kernels.elementwise import Loop

CASTS: dict[tuple[int, int], Loop]
