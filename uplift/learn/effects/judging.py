"""Rows to judge a score on, with their outcomes and propensities fitted out of fold."""

from typing import Any

import numpy as np

from uplift.evaluation.rows import EvaluationRows
from uplift.learn.effects.candidates import BaseModels, Nuisances
from uplift.learn.features import as_table
from uplift.learn.training import prepare
from uplift.observed import Observed


def fitted_rows(observed: Observed, features: Any) -> EvaluationRows:
    training = prepare(as_table(features), observed, seed=0)
    nuisances, back = Nuisances(training, BaseModels()), np.argsort(training.source)
    fitted = nuisances.propensity
    return EvaluationRows(
        observed, fitted.own[back], fitted.comparable[back], nuisances.means[back]
    )
