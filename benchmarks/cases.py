"""Data with known effects. These shaped the learner."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

TEST_ROWS = 10_000


@dataclass
class Case:
    X: pd.DataFrame
    treated: np.ndarray
    y: np.ndarray
    share: float | None
    """The treated share of a randomized test, given to every method; None if confounded."""
    X_test: pd.DataFrame
    effect: np.ndarray


def _case(rng, X, e, mu0, mu1, draw) -> Case:
    n = len(X) - TEST_ROWS
    X = pd.DataFrame(X).rename(columns=lambda c: c if isinstance(c, str) else f"x{c}")
    treated = (rng.random(len(X)) < e).astype(int)
    y = draw(np.where(treated, mu1, mu0))
    share = e if np.isscalar(e) else None
    return Case(X[:n], treated[:n], y[:n], share, X[n:], (mu1 - mu0)[n:])


def gaussian(rng, X, e, mu0, mu1, sigma=1.0) -> Case:
    return _case(rng, X, e, mu0, mu1, lambda mean: rng.normal(mean, sigma))


def binary(rng, X, e, p0, p1) -> Case:
    p0, p1 = np.clip(p0, 0.001, 0.999), np.clip(p1, 0.001, 0.999)
    return _case(rng, X, e, p0, p1, lambda p: (rng.random(len(p)) < p).astype(float))


def revenue(rng, X, e, p0, p1, basket) -> Case:
    def draw(mean):
        bought = rng.random(len(mean)) < mean / basket
        return bought * basket * rng.lognormal(-0.32, 0.8, len(mean))

    return _case(rng, X, e, p0 * basket, p1 * basket, draw)


def nie_wager(setup, rng, n=4000) -> Case:
    size = (n + TEST_ROWS, 6)
    X = rng.random(size) if setup == "A" else rng.normal(size=size)
    x1, x2, x3, x4, x5, _ = X.T
    relu = partial(np.maximum, 0)
    if setup == "A":
        b = np.sin(np.pi * x1 * x2) + 2 * (x3 - 0.5) ** 2 + x4 + x5 / 2
        e, tau = np.clip(np.sin(np.pi * x1 * x2), 0.1, 0.9), (x1 + x2) / 2
    elif setup == "B":
        b, e, tau = relu(np.maximum(x1 + x2, x3)) + relu(x4 + x5), 0.5, x1 + np.logaddexp(0, x2)
    elif setup == "C":
        b, e, tau = 2 * np.logaddexp(0, x1 + x2 + x3), expit(-x2 - x3), np.ones(len(X))
    else:
        b = (relu(x1 + x2 + x3) + relu(x4 + x5)) / 2
        e, tau = 1 / (1 + np.exp(-x1) + np.exp(-x2)), relu(x1 + x2 + x3) - relu(x4 + x5)
    return gaussian(rng, X, e, b - tau / 2, b + tau / 2)


def kunzel(rng, n=20_000) -> Case:
    loadings = rng.normal(size=(20, 30))
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    X = rng.normal(size=(n + TEST_ROWS, 30)) @ loadings.T
    mu0 = X @ rng.uniform(-5, 5, 20) + 5 * (X[:, 0] > 0.5)
    return gaussian(rng, X, 0.01, mu0, mu0 + 8 * (X[:, 1] > 0.1))


def ihdp(folder: Path, replication: int) -> Case:
    data = np.loadtxt(folder / "ihdp" / f"ihdp_npci_{replication}.csv", delimiter=",")
    X = pd.DataFrame(data[:, 5:]).add_prefix("x")
    return Case(X, data[:, 0].astype(int), data[:, 1], None, X, data[:, 4] - data[:, 3])


def customers(rng, n, noise=6):
    """Correlated recency, frequency and spend, with the usual company; and their z-scores."""
    n += TEST_ROWS
    keen = rng.normal(size=n)
    X = pd.DataFrame(
        {
            "recency": np.ceil(rng.lognormal(3.3 - 0.5 * keen, 0.7)),
            "orders": rng.poisson(np.exp(0.9 + 0.5 * keen)),
            "spend": rng.lognormal(4.5 + 0.5 * keen, 0.8),
            "age": np.round(rng.normal(42, 13, n).clip(18, 90)),
            "tenure": rng.gamma(2, 300, n),
            "app": (rng.random(n) < expit(0.5 * keen - 0.4)).astype(int),
            "discount_share": rng.beta(1.2, 3, n),
            "channel": rng.choice(["web", "store", "phone", "mixed"], n, p=[0.45, 0.3, 0.1, 0.15]),
        }
        | {f"noise{j}": rng.normal(size=n) for j in range(noise)}
    )
    z = np.log1p(X[["recency", "orders", "spend", "tenure"]]).join(X[["age", "discount_share"]])
    z = (z - z.mean()) / z.std()
    habit = (-0.5 * z.recency + 0.4 * z.orders + 0.2 * z.spend + 0.3 * X.app).to_numpy()
    return X, z, habit


def rare_conversion(rng, n=200_000):
    X, z, habit = customers(rng, n)
    shift = (0.25 + 0.25 * z.discount_share + 0.25 * (X.channel == "web")).to_numpy()
    return binary(rng, X, 0.5, expit(habit - 5), expit(habit - 5 + shift))


def uneven_split(rng, n=60_000):
    X, _, habit = customers(rng, n)
    lift = 0.05 * ((X.recency > 30) & (X.orders >= 2)) + 0.03 * X.app - 0.02 * (X.age > 60)
    return binary(rng, X, 0.85, expit(habit - 2.3), expit(habit - 2.3) + lift.to_numpy())


def confounded(rng, n=40_000):
    X, z, habit = customers(rng, n)
    lift = 0.10 * np.exp(-((habit + 0.3) ** 2)) * (0.4 + 2 * X.discount_share.to_numpy()) - 0.02
    e = expit(0.9 * habit + 0.4 * z.tenure.to_numpy() - 0.3).clip(0.05, 0.95)
    return binary(rng, X, e, expit(habit - 1.4), expit(habit - 1.4) + lift)


def zero_heavy_revenue(rng, n=80_000):
    X, z, habit = customers(rng, n)
    shift = (0.3 + 0.3 * z.recency - 0.2 * z.age).to_numpy()
    basket = 40 * np.exp(0.3 * z.spend.to_numpy())
    return revenue(rng, X, 0.5, expit(habit - 3.2), expit(habit - 3.2 + shift), basket)


def flat_effect(rng, n=20_000):
    X, _, habit = customers(rng, n)
    return binary(rng, X, 0.5, expit(habit - 2), expit(habit - 2) + 0.03)


def many_levels(rng, n=50_000):
    X, _, habit = customers(rng, n)
    popularity = 1 / np.arange(5, 205)
    store = rng.choice(200, len(X), p=popularity / popularity.sum())
    region = rng.integers(0, 40, len(X))
    X["store"], X["region"] = [f"s{i}" for i in store], [f"r{i}" for i in region]
    margin = habit - 1.6 + rng.normal(0, 0.4, 200)[store]
    shift = 0.25 + rng.normal(0, 0.3, 40)[region] + rng.normal(0, 0.2, 200)[store]
    return binary(rng, X, 0.5, expit(margin), expit(margin + shift))


def informative_nulls(rng, n=30_000):
    X, z, habit = customers(rng, n)
    guest = rng.random(len(X)) < 0.3
    X.loc[guest, "age"] = np.nan
    X.loc[rng.random(len(X)) < expit(-1.5 - habit), "spend"] = np.nan
    lift = np.where(guest, 0.09, 0.02 - 0.025 * z.age) - 0.03 * X.spend.isna().to_numpy()
    base = expit(habit - 1.5 - 0.5 * guest)
    return binary(rng, X, 0.5, base, base + lift)


def useless_features(rng, n=20_000):
    X, z, habit = customers(rng, n, noise=100)
    lift = (0.04 + 0.04 * np.tanh(z.discount_share) + 0.04 * X.app * (z.recency > 0)).to_numpy()
    return binary(rng, X, 0.5, expit(habit - 1.5), expit(habit - 1.5) + lift)


def nonlinear(rng, n=20_000):
    X = rng.uniform(-2, 2, (n + TEST_ROWS, 8))
    mu0 = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3])
    tau = 2 * np.sin(X[:, 0] * X[:, 1]) + 2 * ((X[:, 4] > 0.5) & (X[:, 5] < 0)) + X[:, 2] ** 2 / 2
    return gaussian(rng, X, 0.5, mu0, mu0 + tau, sigma=0.3)


def small_test(rng, n=2000):
    X, z, habit = customers(rng, n, noise=3)
    shift = (0.5 + 0.45 * z.discount_share - 0.4 * X.app).to_numpy()
    return binary(rng, X, 0.5, expit(habit - 1), expit(habit - 1 + shift))


def churn_save(rng, n=35_000):
    X, z, habit = customers(rng, n)
    stay = expit(1.2 + habit + 0.4 * z.tenure.to_numpy())
    woken = ((X.recency > 60) & (X.tenure > 600)).to_numpy()
    saved = (1 - stay) * 0.35 * expit(2 * z.discount_share.to_numpy())
    return binary(rng, X, 0.7, stay, stay + np.where(woken, -0.08, saved))


def hidden_types(rng, n=50_000):
    n += TEST_ROWS
    kind = rng.choice(4, n, p=[0.2, 0.2, 0.5, 0.1])
    X = np.c_[rng.normal(0, 0.7, (4, 8))[kind] + rng.normal(size=(n, 8)), rng.random((n, 7))]
    # The estimand is the effect given the features, so average the types by their posterior.
    centres = np.array([X[kind == k, :8].mean(axis=0) for k in range(4)])
    belief = np.exp(-((X[:, None, :8] - centres) ** 2).sum(axis=2) / 2) * [0.2, 0.2, 0.5, 0.1]
    belief /= belief.sum(axis=1, keepdims=True)
    return binary(rng, X, 0.5, belief @ [0.05, 0.5, 0.02, 0.3], belief @ [0.2, 0.5, 0.02, 0.2])


def rule_targeted_spend(rng, n=15_000):
    X, z, habit = customers(rng, n)
    e = np.where((X.orders >= 3) | (X.channel == "phone"), 0.75, 0.2)
    mu0 = (20 + 8 * habit + 5 * np.maximum(z.spend, 0) * X.app).to_numpy()
    tau = (2 + 4 * (X.channel == "web") * (z.age < 0) + 1.5 * np.sin(1.5 * z.tenure)).to_numpy()
    return gaussian(rng, X, e, mu0, mu0 + tau, sigma=12)


def pure_interaction(rng, n=100_000):
    X, z, habit = customers(rng, n, noise=12)
    shift = 0.15 + 0.3 * np.sign(X.noise0.to_numpy()) * np.tanh(z.age.to_numpy())
    return binary(rng, X, 0.5, expit(habit - 2), expit(habit - 2 + shift))


def send_time(rng, n=45_000):
    X, z, habit = customers(rng, n)
    X["usual_hour"] = np.round(rng.normal(np.where(X.age > 50, 10, 19), 4)) % 24
    awake = (1 + np.cos((X.usual_hour.to_numpy() - 20) * np.pi / 12)) / 2
    opens = awake * X.channel.map({"web": 1, "mixed": 0.7, "store": 0.3, "phone": 0.1}).to_numpy()
    shift = opens * (1.1 - 0.4 * z.spend.to_numpy()) - 0.15 * (X.orders > 5).to_numpy()
    return binary(rng, X, 0.6, expit(habit - 2.6), expit(habit - 2.6 + shift))


Generator = Callable[[np.random.Generator], Case]
CLASSIC: dict[str, Generator] = {
    **{f"nie_wager_{setup}": partial(nie_wager, setup) for setup in "ABCD"},
    **{
        make.__name__: make
        for make in (
            kunzel,
            rare_conversion,
            uneven_split,
            confounded,
            zero_heavy_revenue,
            flat_effect,
            many_levels,
            informative_nulls,
            useless_features,
            nonlinear,
            small_test,
            pure_interaction,
            churn_save,
            hidden_types,
            rule_targeted_spend,
            send_time,
        )
    },
}
