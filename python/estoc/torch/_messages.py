"""Parts of warnings and errors."""

_MOST_NAMES = 3


def first_names(names: list[str]) -> str:
    """As in "a, b, c and 5 more"."""
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {rest} more" if rest > 0 else "")
