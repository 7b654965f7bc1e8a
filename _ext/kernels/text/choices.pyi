from tensorlet._ext.kernels.text.characters import CharacterTable

CLASS_LIMIT: int
ENGINE_FLAG: int

class Choice:
    def __init__(self, classes: CharacterTable, repeating: int) -> None: ...
