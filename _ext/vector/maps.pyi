from tensorlet._ext.kernels.elementwise import Loop

LOOPS: dict[str, Loop]
