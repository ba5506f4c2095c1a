"""Customers of a café chain, and what a latte coupon really does to each."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd
from scipy.special import expit

from uplift.arrays import Array


@dataclass(frozen=True)
class Cafe:
    customers: pd.DataFrame
    baseline: Array
    """The chance of buying within the window, with no coupon."""
    effect: Array
    shifted_effect: Array
    """The effect once a rival has opened, and other customers can be won."""

    @classmethod
    def open(cls, n: int, rng: np.random.Generator) -> Cafe:
        habit = rng.normal(size=n)
        visits = rng.poisson(np.exp(1.4 + 0.8 * habit))
        absent = np.ceil(rng.lognormal(2.9 - 0.6 * habit, 0.7)).clip(1, 365)
        age = np.round(rng.normal(39, 13, n).clip(18, 85))
        km = np.round(rng.gamma(2, 1.4, n), 1)
        app = rng.random(n) < expit(0.6 * habit - 0.2)
        region = rng.choice(["centre", "north", "harbour", "campus"], n, p=[0.4, 0.25, 0.2, 0.15])
        customers = pd.DataFrame(
            {
                "customer_id": np.arange(1, n + 1),
                "visits_90d": visits,
                "days_since_visit": absent.astype(int),
                "avg_ticket": np.round(rng.lognormal(1.8, 0.35, n), 2),
                "app_user": app,
                "age": np.where(rng.random(n) < 0.15, np.nan, age),
                "km_to_store": km,
                "region": region,
            }
        )
        baseline = expit(-1.9 + 1.1 * np.log1p(visits) - 0.5 * np.log(absent) + 0.3 * app)
        # Persuadables are lapsing and live close by. Regulars are sure things, and the long gone
        # are lost causes. Sleeping dogs are older customers without the app, who resent it.
        lapsing = np.exp(-(np.log(absent / 25) ** 2))
        persuaded = (
            lapsing * expit(1.5 * (3 - km)) * (0.14 + 0.16 * app + 0.08 * (region == "campus"))
        )
        annoyed = 0.5 * baseline * expit((age - 48) / 3) * ~app
        won_back = 0.26 * expit(2 * (km - 3.5)) * expit((50 - absent) / 10) + 0.15 * persuaded
        return cls(
            customers,
            baseline,
            (1 - baseline) * persuaded - annoyed,
            (1 - baseline) * won_back - annoyed,
        )

    def history(self, rng: np.random.Generator) -> pd.DataFrame:
        """A past mailing that favoured regulars, which makes coupons look better than they are."""
        visits, app = self.customers["visits_90d"], self.customers["app_user"]
        given = rng.random(len(visits)) < expit(-1.9 + np.log1p(visits) + 0.4 * app)
        bought = rng.random(len(visits)) < self.baseline + given * self.effect
        return self.customers.assign(arm=np.where(given, "coupon", "none"), bought=bought)

    def orders(
        self, lift: Array, start: datetime, days: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """One window's orders, given the effect that each customer received."""
        buyers = self.customers["customer_id"][rng.random(len(lift)) < self.baseline + lift]
        seconds = pd.to_timedelta(rng.integers(0, days * 86400, len(buyers)), unit="s")
        return pd.DataFrame({"customer_id": buyers.to_numpy(), "ordered_at": start + seconds})
