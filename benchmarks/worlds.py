"""Worlds for `loop.py`. `gym` was kept out of the experiment's development."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

from cases import TEST_ROWS, customers
from uplift.simulate.cafe import Cafe


@dataclass
class World:
    features: pd.DataFrame
    baseline: np.ndarray
    effect: Callable[[int], np.ndarray]
    """Customers by arms, in the campaign of that number."""
    value: float
    arms: dict[str, dict[str, float]]
    past: np.ndarray | None
    """The arm of each of the first customers in the history."""
    budget: float | None = None
    campaigns: int = 8
    basket: np.ndarray | None = None
    """The mean order, where the outcome is revenue."""
    randomized: bool = True
    window_days: int = field(default=14, init=False)

    def outcomes(self, arm, index, rng):
        n = len(arm)
        mean = self.baseline[:n] + np.c_[np.zeros(n), self.effect(index)[:n]][np.arange(n), arm]
        if self.basket is None:
            return (rng.random(n) < mean) * 1.0
        return (
            (rng.random(n) < mean / self.basket[:n])
            * self.basket[:n]
            * rng.lognormal(-0.125, 0.5, n)
        )


def cafe(rng, n=60_000, campaigns=12):
    """Its effects shift after the sixth campaign."""
    chain = Cafe.open(n, rng)
    return World(
        chain.customers.drop(columns="customer_id"),
        chain.baseline,
        lambda index: (chain.effect if index < 6 else chain.shifted_effect)[:, None],
        4.5,
        {"coupon": {"cost": 0.05, "cost_per_conversion": 1.0}},
        (chain.history(rng).arm == "coupon").to_numpy(int),
        budget=n / 12,
        campaigns=campaigns,
        randomized=False,
    )


def rare(rng, n=100_000):
    """One in a hundred converts."""
    X, z, habit = customers(rng, n - TEST_ROWS, noise=2)
    shift = (0.25 + 0.5 * z.discount_share + 0.4 * (X.channel == "web")).to_numpy()
    base = expit(habit - 4.8)
    lift = (expit(habit - 4.8 + shift) - base)[:, None]
    return World(
        X, base, lambda _: lift, 120, {"letter": {"cost": 0.6}}, rng.integers(0, 2, n), campaigns=6
    )


def discounts(rng, n=40_000):
    """Revenue, with three depths of discount."""
    X, z, habit = customers(rng, n - TEST_ROWS, noise=2)
    basket, keen = (
        50 * np.exp(0.25 * z.spend.to_numpy()),
        expit(1.5 * z.discount_share + z.recency - 0.3).to_numpy(),
    )
    base = expit(habit - 2)
    lift = (
        np.column_stack([expit(habit - 2 + keen * pull) - base for pull in (0.8, 1.5, 2.1)])
        * basket[:, None]
    )
    arms = {
        f"off_{percent:02}": {"cost": 0.1, "discount": percent / 100} for percent in (5, 10, 20)
    }
    return World(
        X,
        base * basket,
        lambda _: lift,
        0.4,
        arms,
        rng.integers(0, 4, n),
        basket=basket,
        campaigns=6,
    )


def drift(rng, n=40_000):
    """Those who respond grow a little older with every campaign."""
    X, z, habit = customers(rng, n - TEST_ROWS, noise=2)
    base = expit(habit - 1.8)

    def lift(index):
        return (
            (1 - base) * (0.16 * np.exp(-((z.age + 0.9 - 0.15 * index) ** 2)) * (0.6 + 0.6 * X.app))
            - 0.01
        ).to_numpy()[:, None]

    return World(X, base, lift, 8, {"coupon": {"cost": 0.45}}, rng.integers(0, 2, n), campaigns=10)


def cold_start(rng, n=40_000):
    """Two messages, and no history."""
    X, z, habit = customers(rng, n - TEST_ROWS, noise=2)
    base = expit(habit - 2)
    lift = (1 - base[:, None]) * np.c_[
        0.1 * expit(2 * z.recency) * (1 - 0.6 * X.app), 0.13 * X.app * expit(-2 * z.age)
    ]
    return World(X, base, lambda _: lift, 10, {"mail": {"cost": 0.5}, "push": {"cost": 0.3}}, None)


def gym(rng, n=50_000):
    """Renewals under a budget, with a small history and members whom a call wakes up to leave."""
    X, z, habit = customers(rng, n - TEST_ROWS, noise=4)
    stay = expit(0.8 + habit)
    saved = (1 - stay) * 0.45 * expit(2 * (z.tenure - 0.2)) * (X.channel != "phone")
    lift = (saved - 0.1 * stay * (X.recency > 70)).to_numpy()[:, None]
    arms = {"call": {"cost": 2.0, "cost_per_conversion": 1.0}}
    return World(X, stay, lambda _: lift, 45, arms, rng.integers(0, 2, n // 4), budget=n / 2)


WORLDS = {make.__name__: make for make in (cafe, rare, discounts, drift, cold_start, gym)}
