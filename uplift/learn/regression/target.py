"""What a regression is asked to predict, and on which scale."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from uplift.arrays import Array

Link = Literal["identity", "logit", "log"]


def choose_link(y: Array) -> Link:
    """Logit for yes/no, log for skewed amounts (a few refunds allowed), else none."""
    if ((y == 0) | (y == 1)).all():
        return "logit"
    skewed = y.std() > 0.8 * y.mean() > 0 and -y[y < 0].sum() < 0.02 * y.sum()
    return "log" if skewed else "identity"


def to_mean(margin: Array, link: Link) -> Array:
    if link == "identity":
        return margin
    if link == "log":
        return np.exp(np.clip(margin, -30, 30))
    return 1 / (1 + np.exp(-np.clip(margin, -12, 12)))


def to_margin(mean: float, link: Link) -> float:
    if link == "identity":
        return mean
    mean = max(mean, 1e-6)
    return float(np.log(mean if link == "log" else mean / max(1 - mean, 1e-6)))


def steepness(mean: Array, link: Link) -> Array:
    """The slope of the mean in the margin; also the variance, up to a factor."""
    if link == "identity":
        return np.ones_like(mean)
    return mean if link == "log" else mean * (1 - mean)


@dataclass(frozen=True)
class Target:
    """A response on the ascending `rows` of a design; the other arrays follow `rows`."""

    rows: Array
    y: Array
    weight: Array
    link: Link = "identity"
    offset: Array | None = None

    def take(self, part: Array | slice) -> Target:
        offset = None if self.offset is None else self.offset[part]
        return Target(self.rows[part], self.y[part], self.weight[part], self.link, offset)

    def start(self) -> Array:
        return np.zeros(len(self.y)) if self.offset is None else self.offset

    def deviance(self, margin: Array, part: slice) -> float:
        y, weight = self.y[part], self.weight[part]
        if self.link == "identity":
            return float(weight @ (y - margin) ** 2)
        margin = np.minimum(margin, 60)
        partition = np.exp(margin) if self.link == "log" else np.log1p(np.exp(margin))
        return float(2 * weight @ (partition - y * margin))

    def dispersion(self, margin: Array) -> float:
        """Deviance that a useless parameter is expected to gain."""
        if self.link == "logit":
            return 1.0
        mean = to_mean(margin, self.link)
        noise = np.square(self.weight * (self.y - mean)).sum()
        return float(noise / (self.weight @ steepness(mean, self.link)))
