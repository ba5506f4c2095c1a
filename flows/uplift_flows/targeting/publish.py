"""Publish: store a decided campaign in one transaction. All of it appears at once, or none."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np

from uplift.arrays import Array
from uplift.campaign import series
from uplift.campaign.ids import Ids
from uplift.campaign.lifecycle import Campaign, Origin, State
from uplift.decide.blocks import predicted_arm
from uplift.decide.economics import Economics, pick
from uplift.report import refusals
from uplift.report.results.campaigns import AlreadyMade, Made
from uplift.threads import pipeline
from uplift_db.database import Connection
from uplift_db.postgres.wire import Encoded
from uplift_db.store import campaigns, chunks, outbox, partitions, portfolios, programs
from uplift_db.store.frozen import DecisionRows
from uplift_flows.context import Context
from uplift_flows.scoring.scorer import Scorer, Scores


@dataclass(frozen=True)
class Decided:
    """Arrays follow `scores`; `sizes` are the rows in each chunk of frozen features."""

    scorer: Scorer
    economics: Economics
    scores: Scores
    arm: Array
    recommended: Array
    rank: Array
    chances: Callable[[slice], tuple[Array, Array]]
    """For some rows: the probability of the arm that they got, and of every arm."""
    sizes: list[int]
    granted: Array | None = None

    @property
    def counts(self) -> Array:
        return np.bincount(self.arm, minlength=len(self.economics.labels))

    @property
    def prediction_se(self) -> float | None:
        return self.scorer.prediction_se(float(np.mean(self.recommended > 0)))

    def rows(self, part: slice) -> DecisionRows:
        scores, recommended = self.scores, self.recommended[part]
        baseline = scores.baseline[part]
        profits = scores.forecast.take(part).profit(self.economics)
        predicted = predicted_arm(profits, recommended)
        uplift, profit = pick(scores.uplift[part].T, predicted - 1), pick(profits, predicted)
        probability, chances = self.chances(part)
        return DecisionRows(
            customer_id=scores.customer_id[part],
            ids=Ids(scores.key[part], scores.folded[part]),
            unit=scores.unit[part],
            arm=self.arm[part],
            recommended=recommended,
            predicted_arm=predicted,
            probability=probability,
            chances=chances,
            baseline=baseline,
            uplift=uplift,
            profit=profit,
            segment=self.scorer.segments(baseline, uplift, profit),
            rank=self.rank[part],
            conditions=None if scores.conditions is None else scores.conditions[part],
            granted=None if self.granted is None else self.granted[part],
            side_effects={
                name: pick(scores.sides[part, :, index].T, predicted - 1)
                for index, name in enumerate(self.scorer.program.side_effects)
                if scores.sides is not None
            },
        )


class Publication:
    """The features are written in the background while the caller decides.

    The program's lock is taken only once every row is in place, so that `cancel` never waits.
    """

    def __init__(
        self,
        context: Context,
        connection: Connection,
        features: Iterable[bytes],
        background: Executor,
    ) -> None:
        self.context, self.connection = context, connection
        with context.database.begin() as own:  # The other may be busy with another program's.
            self.campaign_id = campaigns.new_id(own)
        self._features = background.submit(
            chunks.write, connection, self.campaign_id, "features", features
        )

    def wait(self) -> None:
        """Until the connection is free."""
        self._features.result()

    def fill(self, campaign: Campaign, decided: Decided, outcomes: Iterable[bytes] = ()) -> None:
        connection = self.connection
        self.wait()
        table = partitions.fill(connection, "_assignments", self.campaign_id, self._rows(decided))
        partitions.index(connection, table)
        if campaign.origin is Origin.TARGET and not campaign.rehearsal:
            partitions.index_unclaimed(connection, table, campaign.contacts[0])
        chunks.write(connection, self.campaign_id, "outcomes", outcomes)

    def store(
        self,
        made: Made,
        past: list[Campaign],
        state: programs.ProgramState,
        outlook: bytes,
        inputs: bytes | None = None,
        also: Callable[[Connection], None] | None = None,
    ) -> Made | AlreadyMade:
        """`past` and `state` are as they were when the customers were read."""
        connection, campaign = self.connection, made.campaign
        programs.lock(connection, campaign.program)
        now = campaigns.of_program(connection, campaign.program)
        if existing := next((c for c in now if c.name == campaign.name), None):
            connection.rollback()
            return AlreadyMade(existing)
        if _rivals(now, campaign) - _rivals(past, campaign):
            raise refusals.raced(campaign.program, campaign.name)
        governing = portfolios.of_program(connection, campaign.program)
        if campaign.origin is Origin.TARGET and campaign.portfolio != (
            governing and governing.portfolio.name
        ):
            raise refusals.portfolio_changed()
        programs.refuse_if_erased_since(connection, campaign.program, state)
        campaigns.insert(connection, campaign, outlook, inputs, self.context.lineage)
        partitions.attach(connection, "_assignments", self.campaign_id)
        outbox.add(connection, made.events(), self.context.lineage)
        if also:
            also(connection)
        return made

    def withdraw(self) -> None:
        self.wait()
        chunks.write(self.connection, self.campaign_id, "features", [])

    def _rows(self, decided: Decided) -> Iterator[Encoded]:
        edges = np.cumsum([0, *decided.sizes])
        parts = pipeline(starmap(slice, pairwise(edges)), lambda part: decided.rows(part).encode())
        for position, (encoded, chunk) in enumerate(parts):
            chunks.put(self.connection, self.campaign_id, "decisions", position, chunk)
            yield encoded


@contextmanager
def publication(context: Context, features: Iterable[bytes]) -> Iterator[Publication]:
    with context.database.begin() as connection, ThreadPoolExecutor(1) as background:
        yield Publication(context, connection, features, background)


def _rivals(others: list[Campaign], campaign: Campaign) -> set[object]:
    """What, if new, could hold the same customers as a list, or the same rows as a record."""
    if campaign.origin is Origin.TARGET:
        return {*series.reservations(others)}
    return {
        c.campaign_id
        for c in others
        if c.origin is not Origin.TARGET and c.state is not State.WITHDRAWN
    }
