"""A campaign's frozen decisions and outcomes: their layout as chunks, and reading them back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uplift.arrays import Array
from uplift.campaign.ids import Ids, Keys
from uplift.campaign.lifecycle import Campaign, Origin
from uplift.observed import cluster_codes
from uplift.program.settings import IdMatch
from uplift.review.result import Frozen
from uplift_db.database import Database
from uplift_db.postgres.wire import Encoded, as_binary
from uplift_db.store import chunks

_STORED_AS = {"folded": "loose", "predicted_arm": "shown"}
_KINDS: tuple[chunks.Kind, ...] = ("decisions", "features")
_FIELDS = (
    "arm",
    "recommended_arm",
    "predicted_arm",
    "probability",
    "baseline",
    "uplift",
    "segment",
)


@dataclass(frozen=True)
class DecisionRows:
    """One chunk's customers. `uplift`, `profit` and `segment` are about `predicted_arm`."""

    customer_id: pa.ChunkedArray
    ids: Ids
    unit: Array
    arm: Array
    recommended: Array
    predicted_arm: Array
    probability: Array
    chances: Array
    """Rows by arms: 0 if the arm was impossible, NaN if only that much is known."""
    baseline: Array
    uplift: Array
    profit: Array
    segment: Array
    rank: Array
    conditions: Array | None = None
    """The bits of `uplift.decide.conditions`, where the program has any."""
    granted: Array | None = None
    """The arms that a portfolio left room for."""
    side_effects: dict[str, Array] = field(default_factory=dict)
    """Each one's predicted effect."""

    def encode(self) -> tuple[Encoded, bytes]:
        """Its rows of `uplift.assignments`, and its chunk."""
        both = {
            "customer_id": self.customer_id,
            "arm": self.arm.astype(np.int16),
            "recommended_arm": self.recommended.astype(np.int16),
            "probability": self.probability,
            "uplift": pa.array(self.uplift, from_pandas=True),
            "baseline": pa.array(self.baseline, from_pandas=True),
            "segment": self.segment.astype(np.int16),
        }
        listed = {"expected_profit": pa.array(self.profit, from_pandas=True), "rank": self.rank}
        key, folded = self.ids.key, self.ids.folded
        frozen = {
            "key": key,
            _STORED_AS["folded"]: pa.array(folded, mask=folded == key),
            "unit": pa.array(self.unit, mask=self.unit == key),
            _STORED_AS["predicted_arm"]: self.predicted_arm,
        }
        frozen |= {f"chance_{arm}": column for arm, column in enumerate(self.chances.T)}
        frozen |= {f"side:{name}": effect for name, effect in self.side_effects.items()}
        optional = {"conditions": self.conditions, "granted": self.granted}
        frozen |= {name: mask for name, mask in optional.items() if mask is not None}
        return as_binary(pa.table(both | listed)), chunks.pack(pa.table(both | frozen))


@dataclass(frozen=True)
class StoredDecisions:
    ids: Ids
    sizes: list[int]
    """Rows in each chunk."""
    frozen: Frozen


def chance_columns(campaign: Campaign) -> list[str]:
    return [f"chance_{arm}" for arm in range(len(campaign.arms))]


def columns(database: Database, campaign: Campaign, names: list[str]) -> pa.Table:
    """Columns of the decisions, a chunk per stored one. `folded` and `unit` need `key` too."""
    stored = [_STORED_AS.get(name, name) for name in names]
    table = pa.concat_tables(chunks.read(database, campaign.campaign_id, "decisions", stored))
    table = table.rename_columns(names)
    for name in {"folded", "unit"}.intersection(names):  # NULL where it equals the key
        table = table.set_column(names.index(name), name, pc.coalesce(table[name], table["key"]))
    return table


def ids_in(table: pa.Table) -> Ids:
    return Ids(table["key"].to_numpy(), table["folded"].to_numpy())


def load(database: Database, campaign: Campaign) -> StoredDecisions:
    chances = chance_columns(campaign)
    table = columns(database, campaign, ["key", "folded", "unit", *_FIELDS, *chances])
    ids, unit = ids_in(table), table["unit"].to_numpy()
    arm, recommended, predicted_arm, probability, baseline, uplift, segment = (
        table[name].to_numpy() for name in _FIELDS
    )
    frozen = Frozen(
        arm=arm,
        recommended=recommended,
        predicted_arm=predicted_arm,
        probability=probability,
        chances=np.array([table[name].to_numpy() for name in chances], np.float32),
        baseline=baseline,
        uplift=uplift,
        segment=segment,
        groups=None if (ids.key == unit).all() else cluster_codes(unit),
        prediction_se=campaign.prediction_se or 0.0,
        estimated=campaign.estimated,
    )
    return StoredDecisions(ids, [len(part) for part in table["key"].chunks], frozen)


def conditions(database: Database, campaign: Campaign) -> Array | None:
    """Of a campaign whose program has any. One that ran elsewhere has none."""
    if campaign.origin is not Origin.TARGET:
        return None
    return columns(database, campaign, ["conditions"])["conditions"].to_numpy()


def side_effect(database: Database, campaign: Campaign, name: str) -> Array:
    """As predicted, for one that the campaign's program had."""
    return columns(database, campaign, [f"side:{name}"]).column(0).to_numpy()


def outcome_chunks(y: Array, sizes: list[int]) -> list[bytes]:
    return [chunks.pack(pa.table({"y": part})) for part in np.split(y, np.cumsum(sizes)[:-1])]


def outcomes(database: Database, campaign: Campaign) -> Array:
    """As a model should learn them: with the sender's mistakes made good."""
    parts = chunks.read(database, campaign.campaign_id, "outcomes")
    return pa.concat_tables(parts)["y"].to_numpy()


def members(database: Database, campaigns: list[Campaign], rule: IdMatch) -> Keys:
    """The customers and clusters of these campaigns, forgotten ones too."""
    keys = []
    for campaign in campaigns:
        if not campaign.pruned:
            table = columns(database, campaign, ["key", "folded", "unit"])
            ids, unit = ids_in(table), table["unit"].to_numpy()
            keys += [*ids.under(rule), np.unique(unit[unit != ids.key])]
            keys.append(np.array(campaign.erased_keys, np.int64))
    return Keys(keys)


def customers_where(
    database: Database, campaign: Campaign, test: Callable[[Ids], Array]
) -> list[str]:
    listed = columns(database, campaign, ["key", "folded", "customer_id"])
    return listed["customer_id"].filter(test(ids_in(listed))).to_pylist()


def largest(database: Database, campaign: Campaign, y: Array, n: int) -> tuple[str, ...]:
    """The ids of the customers with the `n` largest outcomes."""
    ids = columns(database, campaign, ["customer_id"])["customer_id"]
    return tuple(ids.take(np.argsort(-np.abs(y))[:n]).to_pylist())


def slots(database: Database, campaign: Campaign, uses: Array, rule: IdMatch) -> list[Array]:
    """Per row of `uses` (caps by arms), the keys of those who took a slot in this campaign.

    A holdout takes that of the arm it was recommended, or other programs would fill it. In a pure
    experiment, that goes for every arm that they might have drawn. A forgotten customer is taken
    to have had one.
    """
    if campaign.pruned:
        return [np.zeros(0, np.int64)] * len(uses)
    listed = campaign.origin is Origin.TARGET
    chances = chance_columns(campaign) if listed and campaign.predicted_profit is None else []
    table = columns(database, campaign, ["key", "folded", "arm", "recommended_arm", *chances])
    key, arm = table["folded" if rule == "folded" else "key"].to_numpy(), table["arm"].to_numpy()
    meant = table["recommended_arm"].to_numpy() if listed else arm
    erased, found = np.array(campaign.erased_keys, np.int64), []
    for row in uses.astype(bool):
        took = row[arm] | row[meant]
        for name in compress(chances, row):
            took |= table[name].to_numpy() > 0
        found.append(np.append(key[took], erased if row.any() else erased[:0]))
    return found


def customer(
    database: Database, campaign: Campaign, customer_id: str
) -> tuple[dict[str, Any], pa.Table] | None:
    """One customer's decision, and their features."""
    ids = (
        columns(database, campaign, ["customer_id"])["customer_id"] if not campaign.pruned else None
    )
    for position, chunk in enumerate(ids.chunks if ids else ()):
        if (row := pc.index(chunk, customer_id).as_py()) >= 0:
            decisions, features = (
                next(chunks.read(database, campaign.campaign_id, kind, position=position)).slice(
                    row, 1
                )
                for kind in _KINDS
            )
            return decisions.to_pylist()[0], features
    return None
