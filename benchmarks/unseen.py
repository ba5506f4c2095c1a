"""Generators that were written before the learner's last changes, and run only after them."""

import numpy as np
import pandas as pd
from scipy.special import expit

from cases import TEST_ROWS, binary, customers, gaussian, revenue


def clinic(rng, n=4000):
    """Fifty mixed features, strong steps and polynomials, chosen by risk."""
    size = n + TEST_ROWS
    z = rng.normal(size=(size, 50)) + 0.5 * rng.normal(size=(size, 1))
    X = np.c_[z[:, :20], z[:, 20:40] > rng.uniform(0, 1.2, 20), rng.poisson(np.exp(z[:, 40:] / 2))]
    risk = (
        X[:, 0] + 1.5 * (X[:, 1] > 0.4) * X[:, 20] + 0.4 * X[:, 2] ** 2 - X[:, 21] + 0.5 * X[:, 40]
    )
    tau = (
        3
        + 2.5 * (X[:, 3] < -0.3)
        + X[:, 0] * X[:, 22]
        - 2 * (X[:, 41] > 1) * (X[:, 4] > 0)
        + 0.3 * X[:, 5].clip(-2, 2) ** 3
    )
    e = expit(0.6 * risk - 1.4 + X[:, 23]).clip(0.04, 0.96)
    return gaussian(rng, X, e, 2 * risk, 2 * risk + tau)


def schools(rng, n=3000):
    """Pupils within schools, whose traits move the effect."""
    size = n + TEST_ROWS
    school, traits = rng.integers(0, 60, size), rng.normal(size=(60, 5))
    X = pd.DataFrame(traits[school]).add_prefix("school")
    X["hope"], X["girl"] = rng.binomial(6, 0.7, size), rng.integers(0, 2, size)
    X["area"] = np.array(list("abcde"))[school % 5]
    X["origin"] = rng.choice(list("pqrstuv"), size)
    mu = 0.3 * X.hope - 0.2 * X.school0 + 0.15 * X.girl + 0.2 * X.area.isin(["a", "d"])
    tau = (
        0.25
        + 0.25 * (X.school0 < 0.1)
        - 0.2 * (X.school1 < -0.7)
        - 0.25 * X.origin.isin(["p", "u"])
    )
    return gaussian(
        rng, X, expit(0.2 * X.hope - 1.5).to_numpy(), mu.to_numpy(), (mu + tau).to_numpy(), 0.5
    )


def lapsed_tiers(rng, n=30_000):
    """Three thresholds and an interaction, on a yes/no outcome."""
    X, _, habit = customers(rng, n)
    lift = (
        0.06 * (X.recency > 45) + 0.07 * ((X.spend > 120) & (X.app == 0)) - 0.05 * (X.tenure < 200)
    )
    return binary(rng, X, 0.5, expit(habit - 1.5), expit(habit - 1.5) + lift.to_numpy())


def bands(rng, n=20_000):
    """Only a band of ages responds, and only in two channels."""
    X, _, habit = customers(rng, n, noise=10)
    lift = 0.12 * (X.age.between(28, 45) & X.channel.isin(["web", "mixed"])) - 0.04 * (X.orders > 4)
    return binary(rng, X, 0.6, expit(habit - 1.2), expit(habit - 1.2) + lift.to_numpy())


def price_gap(rng, n=12_000):
    """The effect follows the ratio of two features."""
    X, _, habit = customers(rng, n, noise=4)
    ticket = np.log(X.spend / (1 + X.orders)).to_numpy()
    shift = 0.9 * expit(2.5 * (3.2 - ticket)) - 0.1
    return binary(
        rng, X, expit(0.6 * habit).clip(0.1, 0.9), expit(habit - 1), expit(habit - 1 + shift)
    )


def many_small(rng, n=8000):
    """Twenty features each move the effect a little."""
    X = rng.normal(size=(n + TEST_ROWS, 25))
    mu = np.tanh(X[:, :10]) @ rng.normal(0, 0.6, 10)
    return gaussian(rng, X, 0.5, mu, mu + 0.4 + X[:, 5:] @ rng.normal(0, 0.1, 20))


def big_spenders(rng, n=20_000):
    """Revenue, where the offer works on middling customers."""
    X, z, habit = customers(rng, n)
    shift = 0.8 * np.exp(-(z.orders.to_numpy() ** 2)) * (0.4 + X.app.to_numpy()) - 0.1
    return revenue(
        rng,
        X,
        0.5,
        expit(habit - 1.5),
        expit(habit - 1.5 + shift),
        50 * np.exp(0.3 * z.spend.to_numpy()),
    )


def map_of_town(rng, n=5000):
    """Two hot spots on a map, with stores chosen by place."""
    X = rng.uniform(-1, 1, (n + TEST_ROWS, 10))
    near = [
        np.exp(-8 * ((X[:, :2] - spot) ** 2).sum(axis=1)) for spot in ([0.4, 0.3], [-0.5, -0.4])
    ]
    mu = 2 * X[:, 0] + np.cos(3 * X[:, 2]) + X[:, 3] * (X[:, 4] > 0)
    return gaussian(
        rng, X, expit(X[:, 0] + X[:, 2]), mu, mu + 3 * near[0] - 2 * near[1] + 0.5 * X[:, 5]
    )


def survey(rng, n=2500):
    """Forty flags and a few scales; the effect is a small decision tree."""
    size = n + TEST_ROWS
    X = np.c_[rng.random((size, 40)) < rng.uniform(0.15, 0.6, 40), rng.integers(1, 8, (size, 6))]
    mu = X[:, :12] @ rng.normal(0, 1, 12) + np.exp(X[:, 40] / 4) + 2 * X[:, 0] * X[:, 13]
    tau = np.where(
        X[:, 41] > 4, np.where(X[:, 14], 5, 2), np.where(X[:, 1], -1, 1.0 * (X[:, 42] > 2))
    )
    return gaussian(rng, X, expit(0.4 * (mu - mu.mean()) - 0.5).clip(0.05, 0.95), mu, mu + tau, 1.2)


UNSEEN = {
    make.__name__: make
    for make in (
        clinic,
        schools,
        lapsed_tiers,
        bands,
        price_gap,
        many_small,
        big_spenders,
        map_of_town,
        survey,
    )
}
