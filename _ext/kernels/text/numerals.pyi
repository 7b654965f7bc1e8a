from tensorlet._ext.kernel import Kernel

MOST_DECIMALS: int

class ParseNumbers(Kernel):
    def __init__(self, dtype: int) -> None: ...

class FormatFixed(Kernel):
    def __init__(self, decimals: int) -> None: ...

class DecodeRaw(Kernel):
    def __init__(self, dtype: int, is_padded: bool) -> None: ...

class DecodeCsv(Kernel):
    def __init__(
        self, columns: int, delimiter: bytes, has_quotes: bool, missing: bytes
    ) -> None: ...
