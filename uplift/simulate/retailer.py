"""A retailer that keeps only raw logs, and knows what a coupon really does to each customer.

It has weekly and yearly rhythms, a holiday peak, customers who lapse and return, refunds, business
buyers and a sender that can err. Time moves in whole days.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from scipy.special import expit

from uplift.arrays import Array

EFFECT_DAYS = 14
_WEEKDAYS = np.array([0.85, 0.85, 0.9, 0.95, 1.15, 1.5, 0.8])
_CATEGORIES = np.array(["grocery", "home", "toys", "garden"])
_BASKET_SPREAD, _REFUNDED, _LAPSED_RATE = 0.5, 0.03, 0.2


@dataclass(frozen=True)
class Sender:
    """Its mistakes; by default, none."""

    sent_share: float = 1.0
    bounce_share: float = 0.0
    """On average; the less a customer buys, the likelier it is."""
    holdout_share: float = 0.0
    """Of those who were to be left alone."""
    delay_days: int = 0


@dataclass(frozen=True)
class _Contact:
    first_day: int
    extra_rate: Array


class Retailer:
    def __init__(self, n: int, start: datetime, seed: int, business_share: float = 0.0) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.start, self.day = start, 0
        self.ids = np.arange(1, n + 1)
        self.age = rng.normal(42, 14, n).clip(18, 85).round()
        self.region = rng.choice(["north", "south", "east", "west"], n, p=[0.4, 0.3, 0.2, 0.1])
        self.rate = rng.lognormal(np.log(0.02), 0.7, n)
        """Orders a day, while not lapsed."""
        self.business = rng.random(n) < business_share
        self.basket = rng.lognormal(np.log(40), 0.3, n) * np.where(self.business, 100, 1)
        self.favourite = rng.integers(0, len(_CATEGORIES), n)
        self.lapsed = rng.random(n) < 0.3
        self.shifted = False
        """Set it, and other customers respond."""
        self._contacts: list[_Contact] = []
        self._orders: list[pd.DataFrame] = []
        self._sends: list[pd.DataFrame] = []
        self._last_order = np.full(n, -np.inf)
        self._n_orders = 0

    @property
    def now(self) -> datetime:
        return self.start + timedelta(days=self.day)

    @property
    def orders(self) -> pd.DataFrame:
        """Refunds are rows of their own, with a negative total."""
        orders = pd.concat(self._orders, ignore_index=True)
        return orders[orders["ordered_at"] < self.now]

    @property
    def sends(self) -> pd.DataFrame:
        return pd.concat(self._sends, ignore_index=True)

    def customers(self) -> pd.DataFrame:
        """As they are today. The last three columns move with every order."""
        orders = self.orders.groupby("customer_id")
        spend = orders["total"].sum().reindex(self.ids, fill_value=0).to_numpy()
        return pd.DataFrame(
            {
                "customer_id": self.ids,
                "age": self.age,
                "region": self.region,
                "lifetime_spend": spend.round(2),
                "last_order_at": orders["ordered_at"].max().reindex(self.ids).array,
                "tier": np.array(["bronze", "silver", "gold"])[
                    np.digitize(spend, np.quantile(spend, [0.6, 0.9]))
                ],
            }
        )

    def features(self) -> pd.DataFrame:
        """What an analyst would build by hand, as of now."""
        orders = self.orders
        age = (self.now - orders["ordered_at"]) / timedelta(days=1)
        columns = {"customer_id": self.ids, "age": self.age, "region": self.region}
        for days in (30, 90):
            recent = orders[age <= days]
            place = recent["customer_id"].to_numpy() - 1
            columns[f"orders_{days}d"] = np.bincount(place, minlength=len(self.ids))
            columns[f"spend_{days}d"] = np.bincount(place, recent["total"], len(self.ids))
        since = self.day - self._last_order
        return pd.DataFrame(
            columns | {"days_since_order": np.where(np.isfinite(since), since, np.nan)}
        )

    def baseline(self) -> Array:
        """Expected revenue in the next EFFECT_DAYS with no coupon, lapses aside."""
        return self._rate() * self._season_ahead() * self._order_value()

    def effect(self) -> Array:
        """Expected extra revenue in the next EFFECT_DAYS, if a coupon arrives now."""
        return self._extra_rate() * self._season_ahead() * self._order_value()

    def send(self, campaign: str, wanted: Array, sender: Sender | None = None) -> pd.DataFrame:
        """Mail a coupon to those `wanted`; returns the rows that this adds to the send log."""
        sender, draws = sender or Sender(), self.rng.random((2, len(self.ids)))
        sent = draws[0] < np.where(wanted, sender.sent_share, sender.holdout_share)
        poverty = pd.Series(-self._rate()).rank(pct=True).to_numpy()
        arrived = draws[1] >= sender.bounce_share * 2 * poverty
        self._contacts.append(
            _Contact(self.day + sender.delay_days, self._extra_rate() * sent * arrived)
        )
        return self._log(
            campaign, sent, "coupon", np.where(arrived, "delivered", "bounced"), sender.delay_days
        )

    def run_test(self, campaign: str, share: float = 0.5) -> Array:
        """A randomized test whose controls are logged too. Returns who got the coupon."""
        treated = self.rng.random(len(self.ids)) < share
        self.send(campaign, treated)
        self._log(campaign, ~treated, "none", np.full(len(treated), "held out"), 0)
        return treated

    def advance(self, days: int) -> pd.DataFrame:
        """Let days pass; returns the orders and refunds that fall in them."""
        since = self.now
        for _ in range(days):
            self._one_day()
        recent = pd.concat(self._orders[-(days + 8) :], ignore_index=True)
        return recent[(recent["ordered_at"] >= since) & (recent["ordered_at"] < self.now)]

    def _one_day(self) -> None:
        rng, n = self.rng, len(self.ids)
        self._contacts = [c for c in self._contacts if self.day < c.first_day + EFFECT_DAYS]
        extra = sum(c.extra_rate for c in self._contacts if c.first_day <= self.day)
        rate = np.maximum(self._rate() + extra, 0) * self._season(self.day)
        buyer = np.repeat(np.arange(n), rng.poisson(rate))
        at = self.day + rng.beta(2.5, 2, len(buyer))
        total = (self.basket[buyer] * rng.lognormal(0, _BASKET_SPREAD, len(buyer))).round(2)
        kind = np.where(
            rng.random(len(buyer)) < 0.7,
            self.favourite[buyer],
            rng.integers(0, len(_CATEGORIES), len(buyer)),
        )
        np.maximum.at(self._last_order, buyer, at)
        back = rng.random(len(buyer)) < _REFUNDED
        at = np.append(at, at[back] + rng.uniform(0, 2, back.sum()))
        self._orders.append(
            pd.DataFrame(
                {
                    "order_id": self._n_orders + np.arange(len(at)),
                    "customer_id": np.append(buyer, buyer[back]) + 1,
                    "ordered_at": self.start + pd.to_timedelta((at * 86400).astype(int), unit="s"),
                    "total": np.append(total, -total[back]),
                    "category": _CATEGORIES[np.append(kind, kind[back])],
                }
            )
        )
        self._n_orders += len(at)
        self.lapsed ^= rng.random(n) < np.where(self.lapsed, 0.007, 0.003)
        self.day += 1

    def _log(
        self, campaign: str, rows: Array, variant: str, status: Array, delay: int
    ) -> pd.DataFrame:
        log = pd.DataFrame(
            {
                "customer_id": self.ids[rows],
                "campaign": campaign,
                "variant": variant,
                "sent_at": self.now + timedelta(days=delay),
                "status": status[rows],
            }
        )
        self._sends.append(log)
        return log

    def _rate(self) -> Array:
        return self.rate * np.where(self.lapsed, _LAPSED_RATE, 1)

    def _extra_rate(self) -> Array:
        """The young who have been away a month or two are won back; the old are put off."""
        away = np.clip(self.day - self._last_order, 1, 400)
        young = expit((45 - self.age) / 4)
        won = (
            np.exp(-(np.log(away / 45) ** 2)) * young * np.where(self.region == "north", 0.03, 0.02)
        )
        if self.shifted:
            won = 0.1 * won + 0.025 * (self.region == "south") * expit((self.age - 40) / 4)
        return won - 0.3 * self._rate() * expit((self.age - 62) / 3)

    def _order_value(self) -> Array:
        return self.basket * np.exp(_BASKET_SPREAD**2 / 2) * (1 - _REFUNDED)

    def _season_ahead(self) -> float:
        return sum(self._season(self.day + ahead) for ahead in range(EFFECT_DAYS))

    def _season(self, day: int) -> float:
        date = self.start + timedelta(days=day)
        place = date.timetuple().tm_yday
        holiday = 1.5 * np.exp(-(((place - 348) / 10) ** 2)) - 0.3 * np.exp(
            -(((place - 10) / 12) ** 2)
        )
        return float(_WEEKDAYS[date.weekday()] * (1 + 0.15 * np.sin(place / 58) + holiday))
