"""Keeping text in a CSV file as text."""

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: str) -> str:
    """A spreadsheet would run a name or a message such as "=1+1"."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell
