from tensorlet.core.dtypes import Array

def adam(
    variable: Array, mean: Array, square: Array, *inputs: Array, use_nesterov: bool
) -> None: ...
