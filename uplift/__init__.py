"""Uplift models and their evaluation. Nothing here loads Prefect or talks to a database."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from uplift.errors import UpliftError

if TYPE_CHECKING:
    from uplift.estimate import Estimate
    from uplift.evaluation.curves import Evaluation
    from uplift.judge import compare, evaluate
    from uplift.learn.estimators import SLearner, TLearner, UpliftModel, XLearner

# Loaded on first use, so that commands which fit nothing start at once.
_HOMES = {
    "Estimate": "estimate",
    "Evaluation": "evaluation.curves",
    "SLearner": "learn.estimators",
    "TLearner": "learn.estimators",
    "UpliftModel": "learn.estimators",
    "XLearner": "learn.estimators",
    "compare": "judge",
    "evaluate": "judge",
}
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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'uplift' has no attribute {name!r}")
    return getattr(import_module(f"uplift.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
