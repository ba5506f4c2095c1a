"""A wide random family of generators, on which the learner is developed."""

import numpy as np
import pandas as pd
from scipy.special import expit

from cases import TEST_ROWS, Case, binary, gaussian, revenue

SHAPES = ("rough", "rules", "smooth", "rough", "rules", "mixed")


def features(rng, n, width):
    """Correlated numbers, counts, flags and text."""
    factors, columns = rng.normal(size=(n, 3)), {}
    for j in range(width):
        z = factors @ rng.normal(0, 0.35, 3) + rng.normal(size=n)
        z /= z.std()
        match rng.choice(
            ["normal", "skewed", "count", "flag", "text"], p=[0.3, 0.2, 0.15, 0.27, 0.08]
        ):
            case "normal":
                columns[f"x{j}"] = z
            case "skewed":
                columns[f"x{j}"] = np.exp(z * rng.uniform(0.4, 1))
            case "count":
                columns[f"x{j}"] = rng.poisson(np.exp(rng.uniform(0, 2) + 0.5 * z))
            case "flag":
                columns[f"x{j}"] = (z > rng.uniform(-1, 1.3)).astype(int)
            case _:
                levels = np.array(list("abcdefgh"))[rng.permutation(8)]
                columns[f"x{j}"] = levels[
                    np.digitize(z, np.sort(rng.normal(size=rng.integers(2, 7))))
                ]
    return pd.DataFrame(columns)


def scaled(values):
    values = np.asarray(values, float)
    return (values - values.mean()) / (values.std() or 1)


def term(rng, column, shape):
    """One feature's part in a function."""
    if not pd.api.types.is_numeric_dtype(column):
        codes = pd.factorize(column)[0]
        values = rng.normal(size=codes.max() + 1)
        return (values > np.median(values) if shape == "rules" else values)[codes] * 1.0
    z = scaled(column).clip(-3, 3)
    step = z > np.quantile(z, rng.uniform(0.2, 0.8))
    step = (step if step.any() else z > z.min()) ^ (rng.random() < 0.5)
    if shape == "rules":
        return step * 1.0
    forms = [z, np.tanh(1.5 * z), np.exp(-((z - rng.normal(0, 0.5)) ** 2))]
    if shape != "smooth":
        forms += [step * 1.0, np.maximum(z - rng.normal(0, 0.5), 0), z**2 / 2, np.sin(2 * z)]
    return forms[rng.integers(len(forms))]


def function(rng, X, names, shape, terms):
    """A sum of products of one to three features' terms, at variance 1."""
    orders = {"smooth": [0.75, 0.25, 0], "rules": [0.4, 0.45, 0.15]}.get(shape, [0.5, 0.35, 0.15])
    total = np.zeros(len(X))
    for _ in range(terms):
        used = rng.choice(names, min(rng.choice([1, 2, 3], p=orders), len(names)), replace=False)
        product = np.prod([term(rng, X[name], shape) for name in used], axis=0)
        total += rng.choice([-1, 1]) * rng.uniform(0.5, 1.5) * scaled(product).clip(-4, 4)
    return scaled(total)


def draw(index, rng) -> Case:
    """Rough ones are small, wide, strong and confounded; rules are yes/no and randomized."""
    shape = SHAPES[index % len(SHAPES)]
    rough = shape == "rough"
    n = int(
        np.exp(
            rng.uniform(
                *np.log({"rough": (1500, 6000), "rules": (8000, 40_000)}.get(shape, (2000, 20_000)))
            )
        )
    )
    X = features(rng, n + TEST_ROWS, rng.integers(25, 60) if rough else rng.integers(6, 25))
    names = rng.choice(X.columns, min(X.shape[1], rng.integers(5, 13)), replace=False)
    base = function(rng, X, names, "mixed" if shape == "rules" else shape, rng.integers(4, 12))
    movers = [*names[: rng.integers(1, 5)], *rng.choice(X.columns, rng.integers(1, 4))]
    tau = function(rng, X, sorted(set(movers)), shape, rng.integers(2, 8 if rough else 5))
    e = float(rng.choice([0.5, 0.5, 0.7, 0.85, 0.3]))
    if rough or (shape != "rules" and rng.random() < 0.5):
        lean = rng.uniform(0.3, 0.9) * base + rng.uniform(0.3, 0.9) * function(
            rng, X, names, shape, 3
        )
        e = expit(lean + rng.uniform(-1, 0.3)).clip(0.04, 0.96)
    kind = (
        "amount"
        if rough
        else "yes/no"
        if shape == "rules"
        else rng.choice(["amount", "yes/no", "revenue"])
    )
    if kind == "amount":
        size = rng.uniform(0.8, 3) if rough else rng.uniform(0.15, 0.7)
        mu = base * rng.uniform(1.5, 4)
        return gaussian(rng, X, e, mu, mu + size * (tau + rng.uniform(0, 1.5)))
    margin = rng.uniform(0.4, 1) * base + rng.uniform(-2.3, -0.5)
    lift = rng.uniform(0.2, 0.55) * (tau + rng.uniform(0, 1.5))
    p0 = expit(margin)
    p1 = expit(margin + lift) if rng.random() < 0.5 else p0 + lift * np.mean(p0 * (1 - p0))
    if kind == "yes/no":
        return binary(rng, X, e, p0, p1)
    return revenue(rng, X, e, p0, p1.clip(0, 1), 40 * np.exp(0.25 * base))
