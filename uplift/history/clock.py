"""Times as whole microseconds since 1970, moved on the local calendar."""

from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np
import pandas as pd

from uplift.arrays import Array

DAY = 86_400_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def micros(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def moment(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time))


def shifted(times: Array, days: int, zone: tzinfo, midnight: bool = False) -> Array:
    """`days_after` for many; with `midnight`, from the start of each one's local day."""
    if not (days or midnight):
        return times
    codes, distinct = pd.factorize(times)
    local = (
        pd.DatetimeIndex(distinct.astype("datetime64[us]"), tz=UTC)
        .tz_convert(zone)
        .tz_localize(None)
    )
    local = (local.normalize() if midnight else local) + pd.Timedelta(days=days)
    moved = local.tz_localize(zone, np.ones(len(local), bool), nonexistent=timedelta(hours=1))
    return moved.as_unit("us").asi8[codes]
