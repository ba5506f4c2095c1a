"""Signs that an outcome feed cannot be trusted, each as a reason in plain words."""

import numpy as np

from uplift.arrays import Array


def gap(before: Array, during: Array) -> str | None:
    """Whether a feed that was busy nearly every day fell silent for days; both are daily counts."""
    steady = np.count_nonzero(before) >= 0.7 * len(before) and np.median(before) >= 20
    silent = _longest_silence(during)
    if steady and silent >= max(4, 2 * _longest_silence(before) + 1):
        return (
            f"The outcome feed has no events for {silent} days of the window, though it had them "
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
