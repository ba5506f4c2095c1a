"""Which arms a customer may get, and which baselines would choose them, as bits of one integer."""

import numpy as np

from uplift.arrays import Array
from uplift.program.settings import Program

EVERY_ARM = 2**33 - 1
_FIRST_BASELINE = 40


def bits(program: Program) -> tuple[dict[int, tuple[str, str]], int]:
    """The key and SQL of each bit that a condition decides, and the bits that are always set."""
    arms = [program.arms[label].eligible for label in program.treatments]
    conditions = {
        index: (f"arms.{label}.eligible", sql)
        for index, (label, sql) in enumerate(zip(program.treatments, arms, strict=True), 1)
        if sql
    }
    always = EVERY_ARM - sum(1 << bit for bit in conditions)
    for index, (name, baseline) in enumerate(program.baselines.items(), _FIRST_BASELINE):
        conditions[index] = f"baselines.{name}.where", baseline.where
    return conditions, always


def has(mask: Array | int, bit: Array | int) -> Array:
    return np.asarray(mask >> bit & 1, bool)


def baseline_choices(program: Program, mask: Array) -> dict[str, Array]:
    """Each baseline's arm per customer. It too keeps to the arm's own rule."""
    choices = {}
    for index, (name, baseline) in enumerate(program.baselines.items(), _FIRST_BASELINE):
        arm = program.labels.index(baseline.arm)
        choices[name] = (has(mask, index) & has(mask, arm)) * np.int8(arm)
    return choices
