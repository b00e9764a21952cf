"""An image's references share one cell of a table, a line each. A tidy caption holds no line break."""

from collections.abc import Iterable


def join_references(captions: Iterable[str]) -> str:
    """The cell for an image's captions."""
    return "\n".join(captions)


def split_references(cell: str) -> list[str]:
    """The captions in a cell: one, in most catalogues."""
    return cell.split("\n")
