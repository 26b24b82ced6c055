"""Numbers in the sentences with which tasks tell a player how an episode went."""

from typing import SupportsInt


def times(count: SupportsInt) -> str:
    """Such as "once" or "3 times"."""
    return {1: "once", 2: "twice"}.get(int(count), f"{count} times")
