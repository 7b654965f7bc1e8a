"""Text for people to read."""

from collections.abc import Container, Iterable, Sequence


def inert(text: str) -> str:
    """Escapes what is not printable, so that a name from a model cannot control a terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def table(rows: Iterable[Sequence[object]], right_aligned: Container[int] = ()) -> list[str]:
    """Lines of inert text, in columns."""
    cells = [[inert(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]

    def pad(column: int, cell: str) -> str:
        return cell.rjust(widths[column]) if column in right_aligned else cell.ljust(widths[column])

    return ["  ".join(pad(*each) for each in enumerate(row)).rstrip() for row in cells]


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.2f} us"
