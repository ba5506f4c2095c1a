"""What all of a portfolio's campaigns added: everyone against the global holdout."""

import numpy as np

from uplift.amounts import bounded
from uplift.arrays import Array
from uplift.estimate import Estimate

_FEWEST_HELD_OUT = 10


def added_outcome(y: Array, before: Array, draw: Array, shares: tuple[float, float]) -> Estimate:
    """In all. Rows are the customers with any event, since the rest add nothing to either side.

    `before` is summaries by rows of what each spent before the holdout was drawn; later spending
    is partly the campaigns' doing. `shares` are the least and the greatest that the holdout had,
    and those between the two are on neither side.
    """
    low, high = shares
    held, rest = draw < low, draw >= high
    if np.count_nonzero(y[held]) < _FEWEST_HELD_OUT:
        return Estimate()
    y = bounded(y)[0]
    design = np.vstack([*(bounded(each)[0] for each in before), before != 0]).T
    residual = y - design @ np.linalg.lstsq(design, y)[0]
    terms = residual * (rest - held * (1 - high) / low)
    # Each side's spread is the other's too, so the small one's need not be trusted alone.
    variance = np.square(residual).sum() * (1 - high) * (1 + (1 - high) / low)
    return Estimate.normal(terms.sum(), float(np.sqrt(variance)))
