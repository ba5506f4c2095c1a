"""Whether a newly trained model replaces the live one."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from uplift.amounts import bounded
from uplift.arrays import uniform
from uplift.errors import UpliftError
from uplift.estimate import Estimate
from uplift.learn.estimators import BareModel, Sketch, UpliftModel
from uplift.learn.retraining import Batch, fit_batches
from uplift.observed import cluster_codes, own
from uplift.threads import parallel_map

_RESERVED = 0.3
"""Of the newest batch, so that a challenger still learns from most of it."""
_SKETCHED_FROM = 150_000
"""A quarter of fewer rows would seldom match the live model, and save little time."""


@dataclass(frozen=True)
class Contest:
    since: int
    """The first batch that the better challenger took in full."""
    excess_loss: Estimate
    """Its R-loss less the live model's, on the reserved rows."""

    @property
    def passed(self) -> bool:
        return not self.excess_loss.estimate > self.excess_loss.se


def contest(
    new: UpliftModel, live: UpliftModel, batches: list[Batch], starts: list[int]
) -> Contest:
    """Test a challenger like `new` for one or two `starts` on a reserved part of the newest batch.

    A lone one is first tried on a sample of large data: if it passes on some rows, it would on all.
    """
    reserved = uniform(batches[-1].unit, "reserved") < _RESERVED
    test = replace(batches[-1], y=bounded(batches[-1].y, new.cap)[0]).where(reserved)
    rest, settings = [*batches[:-1], batches[-1].where(~reserved)], new.get_params()

    def test_on(rows: list[Batch], kind: type[BareModel]) -> Contest:
        with threadpool_limits(1, "blas"):  # Each fit's own limit would end the other's.
            models = parallel_map(lambda since: fit_batches(kind(**settings), rows, since), starts)
        return _compare(live, dict(zip(starts, models, strict=True)), test)

    if len(starts) == 1 and sum(map(len, rest[starts[0] :])) >= _SKETCHED_FROM:
        some = [batch.where(uniform(batch.unit, "sketch") < Sketch.SHARE) for batch in rest]
        with suppress(UpliftError):  # A sample can lack the overlap that the whole has.
            if (found := test_on(some, Sketch)).passed:
                return found
    return test_on(rest, BareModel)


def _compare(live: UpliftModel, challengers: dict[int, BareModel], test: Batch) -> Contest:
    outcomes = []
    for model in (live, *challengers.values()):
        frame = model.predict_outcomes(test.features)
        # An arm that a model has never seen is predicted to do nothing.
        outcomes.append(np.column_stack([frame.get(a, frame[model.control]) for a in test.labels]))
    predicted = [own(outcome, test.arm) for outcome in outcomes]
    if not np.isnan(test.logged).any():
        # The R-loss: the models share one expected outcome, so only their effects compete.
        centres = [(test.logged * outcome).sum(axis=1) for outcome in outcomes]
        shared = np.mean(centres, axis=0)
        predicted = [p - centre + shared for p, centre in zip(predicted, centres, strict=True)]
    losses = [(test.y - p) ** 2 for p in predicted]
    groups, best = cluster_codes(test.unit), 1
    # Thinning is for good, and one campaign alone teaches little: a tie keeps the earlier rows.
    if len(losses) > 2 and Estimate.mean(losses[2] - losses[1], groups).high < 0:
        best = 2
    return Contest(list(challengers)[best - 1], Estimate.mean(losses[best] - losses[0], groups))
