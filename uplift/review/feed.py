"""Signs that an outcome feed cannot be trusted, each as a reason in plain words."""

import numpy as np

from uplift.arrays import Array


def gap(before: Array, since: Array, days: int) -> str | None:
    """Whether a feed that was busy nearly every day fell silent in a window of `days`.

    `before` and `since` are daily counts on either side of the window's start.
    """
    steady = np.count_nonzero(before) >= 0.7 * len(before) and np.median(before) >= 20
    usual = _longest_silence(before)
    if not since[max(days - usual - 2, 0) : days].any():
        # A silence at the window's end counts for as long as it lasted.
        days += int(np.append(since[days:], 1).astype(bool).argmax())
    silent = _longest_silence(since[:days])
    if steady and silent >= max(4, 2 * usual + 1):
        return (
            f"The outcome feed falls silent in the window for {silent} days, though it had events "
            "daily before. Load the missing rows, then review this campaign again by name."
        )
    return None


def unmatched(customers: int, with_events: int, matched: int) -> str | None:
    if matched or customers < 200 or with_events < 50:
        return None
    return (
        f"The outcome feed has events for {with_events:,} customers in the window, and none is in "
        "this campaign. Check that both spell ids alike, then review it again by name."
    )


def _longest_silence(counts: Array) -> int:
    busy = np.flatnonzero(np.concatenate([[1], counts, [1]]))
    return int(np.diff(busy).max() - 1)
