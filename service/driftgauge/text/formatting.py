"""Formatting of name lists for notes and messages."""

from collections.abc import Sequence


def format_truncated_list(names: Sequence[str], max_count: int = 6) -> str:
    """Return `names` as `a, b and c`. Over `max_count` names, the last entry is `N more`."""
    if len(names) > max_count:
        omitted_count = len(names) - max_count + 1
        names = [*names[: max_count - 1], f"{omitted_count:,} more"]
    leading_names = ", ".join(names[:-1])
    return " and ".join(filter(None, [leading_names, *names[-1:]]))
