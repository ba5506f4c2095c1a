"""The rows that a score is judged on."""

from dataclasses import dataclass

import numpy as np

from uplift.arrays import Array
from uplift.errors import UpliftError
from uplift.evaluation.curves import Evaluation, judge
from uplift.evaluation.ranking import Comparison, Side
from uplift.observed import Observed, own


@dataclass(frozen=True)
class EvaluationRows:
    """Observed rows with what is known or fitted about them."""

    observed: Observed
    probability: Array
    comparable: Array
    means: Array | None

    @classmethod
    def as_logged(cls, observed: Observed, means: Array | None = None) -> EvaluationRows:
        return cls(observed, own(observed.logged, observed.arm), observed.logged != 0, means)

    def comparison(self, chosen: Array) -> tuple[Array, Comparison]:
        """The rows that could have had both their chosen arm and control, compared."""
        keep = np.flatnonzero(self.comparable[:, 0] & own(self.comparable, chosen))
        observed, chosen = self.observed.take(keep), chosen[keep]
        treated, control = (
            Side.of(
                observed.arm == arm,
                self.probability[keep],
                observed.y,
                None if self.means is None else own(self.means[keep], arm),
            )
            for arm in (chosen, np.zeros_like(chosen))
        )
        if not (treated.weight.any() and control.weight.any()):
            raise UpliftError("No rows could have had both the arm and control: nothing to judge.")
        comparison = Comparison(observed.y, treated, control, observed.clusters())
        if np.ptp(observed.experiment):
            everyone = np.ones(len(keep), bool)
            comparison = comparison.weighted(
                observed.worth(treated.weight + control.weight, everyone)
            )
        return keep, comparison

    def judge(self, score: Array, chosen: Array) -> Evaluation:
        keep, comparison = self.comparison(chosen)
        return judge(score[keep], comparison, len(score) - len(keep))
