"""Keeping text in a CSV file as text."""

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: str) -> str:
    """A spreadsheet would run a name or a message such as "=1+1". The class "-1" is only a number."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) and not cell[1:].isdigit() else cell
