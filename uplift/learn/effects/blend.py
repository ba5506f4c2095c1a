"""`auto`: candidates weighed by held-out R-loss, and shrunk toward the average effect."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from uplift.arrays import Array, evenly_spaced
from uplift.estimate import Estimate, total_se
from uplift.learn.effects.candidates import Candidate, Nuisances, Pair
from uplift.learn.effects.fitted import Effect
from uplift.learn.effects.outcomes import OutcomeFit
from uplift.learn.regression.trees import LARGE
from uplift.observed import own

_DRAWS = 8000
_X_OVER_TIME = 6
"""X's prior weight, against 0.5 for each rival, once there are campaigns. It alone learns a drift
from all who were treated, while the R-loss sees little of it through a small holdout."""
_ERROR_PER_NOISE, _ERROR_PER_JACKKNIFE = 16, 0.7
"""The squared error of the effects, from the average's variance and from how far the folds' models
differ from the whole's. They gave the best interval score on the development generators."""


@dataclass(frozen=True)
class CandidateScore:
    """How one candidate did for one arm."""

    arm: str
    candidate: str
    weight: float
    gain: Estimate
    """Held-out squared error of the effect that it saves over a constant effect."""


@dataclass(frozen=True)
class Blend:
    effect: Effect
    average: Estimate
    deviation: Array
    """Held-out predictions for every row, less the average."""
    standings: list[CandidateScore]
    error: float
    """About how far a customer's predicted effect is off."""


def blend(pair: Pair, candidates: dict[str, Candidate]) -> Blend:
    nuisances, design, target = pair.nuisances, pair.design, pair.target
    weight = target.weight / target.weight.sum()
    groups = nuisances.observed.clusters(pair.rows)
    everyone = np.array([candidate.held_out for candidate in candidates.values()])
    held_out = everyone.take(pair.rows, axis=1)
    for fold, part in zip(design.folds, design.folds_of(pair.rows), strict=True):
        # A fold's mean prediction mirrors the other folds' noise, which would read as harm.
        if part.stop > part.start:
            mean = held_out[:, part] @ weight[part, None] / weight[part].sum()
            everyone[:, fold] -= mean
            held_out[:, part] -= mean
    average = float(weight @ target.y)
    centred = target.y - average
    gram, cross = (
        np.array([held_out @ (row * weight) for row in held_out]),
        held_out @ (centred * weight),
    )
    best = _least_squares(gram, cross)
    residual = weight * (centred - best @ held_out)
    noise = total_se(residual, groups) ** 2
    era = nuisances.observed.era
    odds = [_X_OVER_TIME if name == "x" and era is not None else 0.5 for name in candidates]
    weights = _posterior(gram, cross, best, odds, noise, design.seed, design.size >= LARGE)

    sample = evenly_spaced(len(pair.rows), 40_000)
    rows = pair.rows[sample]
    scored = nuisances.outcomes.score(nuisances.plain.take(rows))
    used = [(w, c) for w, c in zip(weights, candidates.values(), strict=True) if w]
    effect = Effect(0.0, [float(w) for w, _ in used], [c.refit() for _, c in used])
    level = np.average(final := effect.predict(scored), weights=weight[sample])
    jackknife = (len(design.folds) - 1) * np.mean(
        (final - level - weights @ held_out[:, sample]) ** 2
    )

    label = str(nuisances.observed.labels[pair.arm])
    gains = (row * (2 * centred - row) * weight * len(weight) for row in held_out)
    standings = [
        CandidateScore(label, name, float(w), Estimate.mean(gain, groups))
        for name, w, gain in zip(candidates, weights, gains, strict=True)
    ]
    standings.append(
        CandidateScore(
            label, "constant", max(0.0, 1 - float(weights.sum())), Estimate(0.0, 0.0, 0.0)
        )
    )
    return Blend(
        Effect(float(average - level), effect.weights, effect.parts),
        Estimate.normal(average, noise**0.5),
        weights @ everyone,
        standings,
        float(np.sqrt(_ERROR_PER_NOISE * noise + _ERROR_PER_JACKKNIFE * jackknife)),
    )


def rivals(pair: Pair) -> dict[str, Candidate]:
    """The X-Learner and its cheap rivals."""
    found = {"x": pair.x(), "r": pair.r(), "additive": pair.additive()}
    outcome = pair.nuisances.outcome_fit
    assert isinstance(outcome, OutcomeFit)
    if outcome.link != "identity":
        found["relative"] = pair.relative_terms() if pair.design.shapes else pair.relative()
    if pair.design.shapes:
        found["terms"] = pair.terms()
    return found


def mixing(nuisances: Nuisances, blends: list[Blend]) -> Array:
    """Pull the arms toward their mean as far as held-out rows fail to tell them apart.

    Without this, the arm chosen for a customer is partly the one with the luckiest error.
    """
    k = len(blends)
    if k == 1:
        return np.array([[1.0], [0.0]])
    observed, propensity = nuisances.observed, nuisances.propensity
    rows = np.flatnonzero(observed.arm > 0)
    arm, chances = observed.arm[rows] - 1, propensity.matrix[rows, 1:]
    tilt = own(chances, arm) / propensity.own[rows]
    chances = chances / chances.sum(axis=1, keepdims=True)
    averages = np.array([b.average.estimate for b in blends])
    deviation = np.column_stack([b.deviation[rows] for b in blends])
    contrast = own(deviation, arm) - (chances * deviation).sum(axis=1)
    residual = observed.y[rows] - (chances * nuisances.means[rows, 1:]).sum(axis=1)
    residual -= averages[arm] - chances @ averages
    weighted = contrast * tilt * nuisances.precision[rows]
    keep = 1.0
    if scale := weighted @ contrast:
        variance = np.square(weighted * residual).sum() / scale**2
        grid = np.linspace(0, 1, 41)
        score = -((grid - weighted @ residual / scale) ** 2) / (2 * variance + 1e-300)
        keep = float(np.average(grid, weights=np.exp(score - score.max())))
    # James and Stein's rule. Control's share of each error is common to all arms and cancels.
    size = np.bincount(observed.arm)
    error = np.mean([b.average.se**2 for b in blends] * (size[0] / (size[0] + size[1:])))
    spread = averages - averages.mean()
    keep_average = max(0.0, 1 - (k - 2) * error / max(spread @ spread, 1e-300))
    matrix = keep * np.eye(k) + (1 - keep) / k
    return np.vstack([matrix, (keep_average - keep) * spread])


def _least_squares(gram: Array, cross: Array) -> Array:
    """Non-negative least squares from cross-products."""
    if not gram.trace() > 0:
        return np.zeros(len(cross))
    root = np.linalg.cholesky(gram + np.eye(len(gram)) * 1e-8 * gram.trace())
    return nnls(root.T, np.linalg.solve(root, cross))[0]


def _posterior(
    gram: Array, cross: Array, best: Array, odds: list[float], noise: float, seed: int, large: bool
) -> Array:
    """Posterior mean weights. The best fit alone would chase the noise in the held-out loss."""
    rng = np.random.default_rng(seed)
    k = len(cross)
    draws = rng.dirichlet([*odds, 0.5], _DRAWS)[:, :k] * rng.uniform(1, 1.4, (_DRAWS, 1))
    if best.sum() < 2:
        draws[0] = best
    score = (2 * draws @ cross - ((draws @ gram) * draws).sum(axis=1)) / (2 * noise + 1e-300)
    weights = np.average(draws, axis=0, weights=np.exp(score - score.max()))

    # A part that the others can stand in for is not worth its time in scoring.
    def loss(used: Array) -> tuple[float, Array]:
        refitted = np.zeros(k)
        refitted[used] = _least_squares(gram[np.ix_(used, used)], gram[used] @ weights)
        return float((refitted - weights) @ gram @ (refitted - weights)), refitted

    kept, spare = (
        weights,
        min(float(0.004 * weights @ gram @ weights), np.inf if large else 0.2 * noise),
    )
    while np.count_nonzero(kept) > 1:
        used = np.flatnonzero(kept)
        lost, fewer = min((loss(used[used != j]) for j in used), key=lambda found: found[0])
        if lost >= spare:
            break
        kept = fewer
    return kept if gram.trace() > 0 else np.zeros(k)
