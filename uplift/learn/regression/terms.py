"""A sum of a few products of up to three features' shapes, averaged over the likely sums.

Trees spend many splits on what is one threshold, or one product, and pay for each in noise. Here
each round proposes new products and better factors for those in hand, and a random walk among the
proposals keeps those whose evidence outweighs the cost of having searched for them.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from uplift.arrays import Array
from uplift.learn.regression.selection import walk
from uplift.learn.regression.shapes import Shapes

_MOST_FACTORS = 3
_ROUNDS, _PROPOSALS, _MOST_CONTEXTS = 10, 16, 100
_EXPECTED = 0.1
"""The prior odds that the terms of one order share. It is low because every round tries again."""
_OPENNESS = 6
"""The features' `appeal` weighs as much as this many factors that are in use."""
_INHERITED = 0.7
"""A feature in use has had its shape partly paid for."""
_DEEPER = 2
"""The log evidence by which a proposal must make up for each factor more."""
_GAIN, _PATIENCE = 2, 2
"""The search ends after so many rounds in a row that gain less log evidence than this."""


@dataclass(frozen=True)
class Terms:
    """Term i is `coef[i]` times the factors in `members[i]`; -1 pads it."""

    features: Array
    tables: Array
    """Factors by codes."""
    members: Array
    coef: Array

    def margin(self, codes: Array) -> Array:
        total = np.zeros(codes.shape[1])
        values = [table.take(codes[j]) for j, table in zip(self.features, self.tables, strict=True)]
        for members, coef in zip(self.members, self.coef, strict=True):
            product = np.float32(coef)
            for factor in members[members >= 0]:
                product = product * values[factor]
            total += product
        return total


@dataclass(frozen=True, eq=False)
class _Factor:
    feature: int
    table: Array
    luck: float
    """The part of its log evidence that comes from having been fitted to these rows."""


@dataclass(frozen=True, eq=False)
class _Term:
    root: int
    factors: tuple[_Factor, ...]
    replaces: _Term | None = None


class Search:
    """`roots` are columns that every term has one of: a constant, and perhaps arms' indicators.

    `appeal` is each feature's prior share of the factors. Rows of no weight take no part.
    """

    def __init__(
        self, shapes: Shapes, y: Array, weight: Array, roots: Array, appeal: Array, seed: int
    ) -> None:
        self.shapes, self.rng, self.appeal = shapes, np.random.default_rng(seed), appeal
        scale = np.sqrt(weight / weight[weight > 0].mean())
        self.unit = float(np.std(scale * y)) or 1.0
        self.y, self.roots = (
            (scale * y / self.unit).astype(np.float32),
            (roots * scale).astype(np.float32),
        )
        self.n = int(np.count_nonzero(weight))
        self.share = shapes.sums((scale[None] ** 2).astype(np.float32))[:, 0] / self.n
        self.free = [_Term(root, ()) for root in range(len(roots))]

    def run(self) -> list[Terms]:
        """The sum under each root."""
        held, stale = list(self.free), 0
        columns = self._columns(held)
        coef = np.linalg.lstsq(columns.T, self.y)[0]
        for _ in range(_ROUNDS):
            fitted = coef[:, None].astype(np.float32) * columns
            residual = self.y - fitted.sum(axis=0)
            new = self._proposals(held, fitted, residual)
            pool, columns = held + new, np.vstack([columns, self._columns(new)])
            cost = np.array([self._cost(term, held) for term in pool])
            found = walk(
                columns,
                self.y,
                self.n,
                cost,
                self._trust(pool, columns, residual),
                len(held),
                self.rng,
            )
            stale = stale + 1 if found.gain < _GAIN else 0
            held = [replace(pool[i], replaces=None) for i in found.chosen]
            columns, coef = columns[found.chosen], found.coef
            if stale == _PATIENCE or len(held) == len(self.free):
                break
        return [self._terms(pool, found.mean * self.unit, root) for root in range(len(self.roots))]

    def _columns(self, terms: list[_Term]) -> Array:
        columns = self.roots[[term.root for term in terms]]
        for column, term in zip(columns, terms, strict=True):
            for factor in term.factors:
                column *= factor.table.take(self.shapes.bins[factor.feature])
        return columns

    def _cost(self, term: _Term, held: list[_Term]) -> float:
        """Minus its log prior odds. What other terms use is likelier to be used again."""
        if not term.factors:
            return -1e6
        others = [f for t in held if t is not term and t is not term.replaces for f in t.factors]
        cost = -np.log(_EXPECTED)
        for factor in term.factors:
            again = sum(f.feature == factor.feature for f in others)
            cost += factor.luck * (_INHERITED if again else 1)
            cost -= np.log(
                (_OPENNESS * self.appeal[factor.feature] + again) / (_OPENNESS + len(others))
            )
        return float(cost)

    def _trust(self, pool: list[_Term], columns: Array, residual: Array) -> Array:
        """Below 1 for a column that leans on rows of more than the usual noise."""
        roots = self.roots[[term.root for term in pool]]
        level = (columns * roots).sum(axis=1) / (np.square(roots).sum(axis=1) + 1e-12)
        squares, noise = np.square(columns - level[:, None] * roots), np.square(residual)
        usual = squares.sum(axis=1) * noise.sum() / self.n
        return np.minimum((usual + 1e-12) / (squares @ noise + 1e-12), 1)

    def _levels(self, factor: _Factor) -> list[_Factor]:
        """A shape is found up to a constant. In a product, it matters where it is zero."""
        share, table = self.share[factor.feature], factor.table
        seen = table[share > 0]
        levels = (share @ table, seen.min(), seen.max())
        return [replace(factor, table=(table - level).astype(np.float32)) for level in levels]

    def _contexts(self, held: list[_Term], strength: Array) -> list[tuple[_Term, int]]:
        """What a new factor could multiply, and the place of the term that it would replace."""
        found = [(term, -1) for term in self.free]
        for index in np.argsort(-strength * self.rng.exponential(size=len(held)) ** 2):
            term = held[index]
            order = len(term.factors)
            for rest in combinations(term.factors, order - 1) if order else ():
                found.append((_Term(term.root, rest, term), index))
            if order == 1:
                found += [
                    (_Term(term.root, (level,)), -1) for level in self._levels(term.factors[0])
                ]
            elif 1 < order < _MOST_FACTORS:
                found.append((term, -1))
        return found[:_MOST_CONTEXTS]

    def _proposals(self, held: list[_Term], fitted: Array, residual: Array) -> list[_Term]:
        noise = max(float(residual @ residual) / max(self.n - len(held), 1), 1e-6)
        contexts, places = zip(*self._contexts(held, fitted.var(axis=1)), strict=True)
        columns, replaced = self._columns(list(contexts)), np.array(places)
        targets = residual + fitted[replaced] * (replaced >= 0)[:, None].astype(np.float32)
        scores = self.shapes.scores(columns, targets, residual, noise)
        merit = scores.marginal + np.log(self.appeal + _in_use(held, len(self.appeal)))[:, None]
        merit -= np.array([len(context.factors) * _DEEPER for context in contexts])
        # The best for each factor that may be replaced, and the best few new ones.
        picks = [(int(merit[:, c].argmax()), int(c)) for c in np.flatnonzero(replaced >= 0)]
        merit[:, replaced >= 0] = -np.inf
        best = np.unravel_index(np.argsort(-merit, axis=None)[:_PROPOSALS], merit.shape)
        picks += [(int(j), int(c)) for j, c in zip(*best, strict=True) if merit[j, c] > -8]
        found = []
        for j, c in picks:
            context, (table, luck) = contexts[c], scores.shape(j, c)
            if not (reach := np.ptp(table[self.share[j] > 0])) > 0:
                continue
            levels = self._levels(_Factor(j, table / reach, luck))
            found.append(replace(context, factors=(levels[0],)))
            if context.factors:
                found += [replace(context, factors=(*context.factors, level)) for level in levels]
                found.append(replace(context))
        return found

    def _terms(self, pool: list[_Term], coef: Array, root: int) -> Terms:
        own = [
            (t, c)
            for t, c in zip(pool, coef, strict=True)
            if t.root == root and abs(c) > 1e-3 * self.unit
        ]
        factors = list(dict.fromkeys(f for term, _ in own for f in term.factors))
        members = np.full((len(own), _MOST_FACTORS), -1)
        for row, (term, _) in zip(members, own, strict=True):
            row[: len(term.factors)] = [factors.index(f) for f in term.factors]
        shapes = self.shapes
        return Terms(
            shapes.features[[f.feature for f in factors]],
            np.array([f.table[shapes.bin_of[f.feature]] for f in factors], np.float32),
            members,
            np.array([c for _, c in own]),
        )


def _in_use(held: list[_Term], features: int) -> Array:
    used = np.bincount([f.feature for term in held for f in term.factors], minlength=features) > 0
    return used / max(used.sum(), 1)
