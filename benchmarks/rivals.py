"""Rival ways to run a loop. Each gets the product's economics and allocator, and its own data."""

import numpy as np
import pandas as pd
from sklearn.preprocessing import SplineTransformer, StandardScaler

from peers import REGULARISED, lightgbm, numeric, propensity
from uplift.decide.allocate import Problem, allocate


def best_arms(economics, baseline, uplift, budget):
    profit, cost = economics.profit(baseline, uplift), economics.cost(baseline, uplift)
    limits = np.array([np.inf if budget is None else max(budget, 0)])
    return allocate(Problem(profit, cost, np.ones(len(baseline)), np.zeros((0, len(cost))), limits))


class Rival:
    """`memory` is how many of the latest rounds it learns from, the history being one."""

    def __init__(self, world, economics, past_y, rng, memory):
        self.world, self.economics, self.rng, self.memory = world, economics, rng, memory
        self.X, self.k = (
            StandardScaler().fit_transform(numeric(world.features, world.features[:0])[0]),
            len(economics.labels),
        )
        self.rounds = []
        if world.past is not None:
            chances = np.full((len(past_y), self.k), 1 / self.k)
            if not world.randomized:
                treated = propensity(self.X[: len(past_y)], world.past, None)[0]
                chances = np.c_[1 - treated, treated]
            self.rounds.append((np.arange(len(past_y)), world.past, past_y, chances))

    def data(self):
        return [np.concatenate(part) for part in zip(*self.rounds[-self.memory :], strict=True)]


class Retrained(Rival):
    """CausalML's X-learner, fitted anew each campaign. A random tenth gets an arm by lot."""

    def decide(self):
        from causalml.inference.meta import BaseXRegressor

        n, budget = len(self.X), self.world.budget
        self.slice = self.rng.random(n) < (0.1 if self.rounds else 1)
        arm = self.rng.integers(0, self.k, n) * self.slice
        if not self.rounds:
            return arm
        rows, got, y, chances = self.data()
        X, arms = self.X[rows], range(1, self.k)
        pairs = {
            a: (chances[:, a] / (chances[:, a] + chances[:, 0])).clip(0.01, 0.99) for a in arms
        }
        model = BaseXRegressor(learner=lightgbm(**REGULARISED)).fit(
            X=X, treatment=got, y=y, p=pairs
        )
        uplift = model.predict(X=self.X, p={a: np.full(n, pairs[a].mean()) for a in arms})
        baseline = lightgbm(**REGULARISED).fit(X[got == 0], y[got == 0]).predict(self.X)
        if budget is not None:
            budget -= self.economics.cost(baseline, uplift)[arm, np.arange(n)].sum()
        rest = ~self.slice
        arm[rest] = best_arms(self.economics, baseline[rest], uplift[rest], budget)
        return arm

    def learn(self, arm, y):
        """From the slice alone: the others had no chance of another arm."""
        rows = np.flatnonzero(self.slice)
        self.rounds.append((rows, arm[rows], y[rows], np.full((len(rows), self.k), 1 / self.k)))


class Thompson(Rival):
    """MABWiser's linear Thompson sampling, on splines and products of the features."""

    def __init__(self, *arguments, memory, spread, ridge):
        super().__init__(*arguments, memory)
        self.spread, self.ridge = spread, ridge
        ranks = pd.DataFrame(self.X).rank(pct=True).to_numpy() - 0.5
        many = [j for j, column in enumerate(ranks.T) if len(np.unique(column)) > 2]
        curves = SplineTransformer(n_knots=4, degree=2).fit_transform(ranks[:, many])
        first, second = np.triu_indices(ranks.shape[1], 1)
        self.context = np.c_[
            np.ones(len(ranks)), ranks, curves, 2 * ranks[:, first] * ranks[:, second]
        ]

    def decide(self):
        from mabwiser.mab import MAB, LearningPolicy

        if not self.rounds:
            return self.rng.integers(0, self.k, len(self.X))
        rows, got, y, _ = self.data()
        policy = LearningPolicy.LinTS(alpha=self.spread * float(y.std()), l2_lambda=self.ridge)
        bandit = MAB(list(range(self.k)), policy, seed=int(self.rng.integers(2**31)))
        bandit.fit(got, y, self.context[rows])
        drawn = pd.DataFrame(bandit.predict_expectations(self.context)).to_numpy()
        return best_arms(
            self.economics, drawn[:, 0], drawn[:, 1:] - drawn[:, :1], self.world.budget
        )

    def learn(self, arm, y):
        self.rounds.append((np.arange(len(y)), arm, y, np.zeros((len(y), self.k))))


TUNINGS = {
    "CausalML": [(Retrained, {"memory": memory}) for memory in (3, 99)],
    "Thompson": [
        (Thompson, {"memory": memory, "spread": spread, "ridge": ridge})
        for memory in (3, 99)
        for spread, ridge in ((0.3, 10), (0.3, 100), (1.0, 100))
    ],
}
"""Each rival is given, world by world, whichever of these did best in hindsight."""
