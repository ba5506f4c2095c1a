"""Uplift models and their evaluation. Nothing here loads Prefect or talks to a database."""

from uplift.errors import UpliftError

# Loaded on first use, so that commands which fit nothing start at once.
lazy from uplift.estimate import Estimate
lazy from uplift.evaluation.curves import Evaluation
lazy from uplift.judge import compare, evaluate
lazy from uplift.learn.estimators import SLearner, TLearner, UpliftModel, XLearner

__all__ = [
    "Estimate",
    "Evaluation",
    "SLearner",
    "TLearner",
    "UpliftError",
    "UpliftModel",
    "XLearner",
    "compare",
    "evaluate",
]
