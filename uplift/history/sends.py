"""Which rows of a send log can be learned from."""

import numpy as np
import pandas as pd

from uplift.arrays import Array
from uplift.history.clock import DAY

_PAUSE_DAYS = 2
"""In a log that names no campaigns, a pause longer than this ends one."""


def campaigns_by_pause(times: Array) -> Array:
    codes, distinct = pd.factorize(times, sort=True)
    return np.append(0, np.cumsum(np.diff(distinct) > _PAUSE_DAYS * DAY))[codes]


def in_time_order(campaign: Array, times: Array) -> Array:
    """The same campaigns, numbered from the earliest."""
    codes = pd.factorize(campaign)[0]
    middle = np.bincount(codes, times) / np.bincount(codes)
    return np.argsort(np.lexsort((np.bincount(codes), middle)))[codes]


def reminders(key: Array, campaign: Array, arm: Array, times: Array, window_days: int) -> Array:
    """Rows that repeat a customer's arm in one campaign, while the window of the last is open."""
    found = np.zeros(len(key), bool)
    visit = key + campaign * 64 + arm  # Keys are hashes, so a sum collides no more than they do.
    ordered = np.sort(visit)
    if (ordered[1:] == ordered[:-1]).any():
        order = np.lexsort((times, visit))
        soon = np.diff(times[order]) < window_days * DAY - DAY // 4
        found[order[1:]] = (ordered[1:] == ordered[:-1]) & soon
    return found


def without_control(campaign: Array, is_control: Array) -> Array:
    return (np.bincount(campaign, is_control) == 0)[campaign]
