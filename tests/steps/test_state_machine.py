"""Any sequence of moves, on a real Postgres, keeps the promises made to customers and to finance."""

import uuid
from contextlib import ExitStack, suppress
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from support import Shop, new_database
from uplift import UpliftError
from uplift.campaign.windows import JITTER
from uplift_db.database import Database
from uplift_db.store import retention
from uplift_flows.context import Context
from uplift_flows.steps.approve import approve
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.review import review
from uplift_flows.steps.target import target
from uplift_flows.steps.void import void

WINDOW, SEND_DAYS = timedelta(days=6), timedelta(days=3)
recent = st.integers(1, 3)


class Campaigns(RuleBasedStateMachine):
    """Beside the store it keeps its own account, of what it did and what a sender could see."""

    def __init__(self, template, reached):
        super().__init__()
        self.stack, self.reached = ExitStack(), reached
        url = self.stack.enter_context(new_database(f"machine_{uuid.uuid4().hex}", template))
        self.shop = Shop(Context(Database(url))).open(80)
        self.names, self.elapsed = [], timedelta()
        self.sendable, self.offered = {}, {}
        self.cancelled, self.unsent, self.voided, self.rehearsed, self.forgotten = (
            set() for _ in range(5)
        )

    def teardown(self):
        self.stack.close()

    def pick(self, back):
        return self.names[-min(back, len(self.names))]

    @initialize(waves=st.integers(1, 2), approval=st.booleans())
    def start(self, waves, approval):
        settings = {"waves": waves, "approval": approval}
        self.shop.apply(
            history=None, delivery=None, outcome={"window_days": WINDOW.days}, campaign=settings
        )
        self.make(0)

    @rule(days=st.sampled_from([0, 0, 0, 2, 9, -1, -8]))
    def make(self, days):
        name = f"c{len(self.names)}"
        found = self.shop.run(target, self.shop.database.now() + timedelta(days=days), name).data
        if found["created"]:
            self.names.append(name)
            if days == -8 and found["status"] == "published":
                self.rehearsed.add(name)

    @rule(back=recent)
    def approve(self, back):
        with suppress(UpliftError):
            self.shop.run(approve, self.pick(back))

    @rule(back=recent, unsent=st.booleans())
    def cancel(self, back, unsent):
        with suppress(UpliftError):
            self.shop.run(cancel, name := self.pick(back), unsent)
            self.cancelled.add(name)
            if unsent:
                self.unsent.add(name)

    @rule(back=recent, undo=st.booleans())
    def void(self, back, undo):
        with suppress(UpliftError):
            self.shop.run(void, name := self.pick(back), undo=undo)
            (self.voided.discard if undo else self.voided.add)(name)

    @precondition(lambda self: self.elapsed)
    @rule()
    def review(self):
        self.shop.run(review)

    @rule(customer=st.integers(1, 80).map(str))
    def forget(self, customer):
        retention.forget(self.shop.database, customer)
        self.forgotten.add(customer)

    @rule(days=st.sampled_from([1, 2, 5.8, 7]))
    def let_time_pass(self, days):
        self.shop.pass_days(days)
        self.elapsed += timedelta(days=days)
        self.shop.sql(
            f"INSERT INTO orders SELECT id, now() - (id - 1) / 80.0 * interval '{days} days', 1 FROM customers WHERE id % 3 = 1"
        )

    @rule(days=st.sampled_from([5.8, 7]))
    def take_a_turn(self, days):
        self.let_time_pass(days)
        self.review()
        self.make(0)
        self.approve(1)

    @invariant()
    def lists_keep_their_promises(self):
        rows = self.shop.sql(
            "SELECT campaign, customer_id, starts_at FROM uplift.targeting WHERE send"
        )
        assert rows.customer_id.is_unique
        now = self.shop.database.now() + self.elapsed
        current = {
            name: (set(part.customer_id), part.starts_at.iloc[0] + self.elapsed)
            for name, part in rows.groupby("campaign")
        }
        for name, (customers, start) in self.sendable.items():
            if name not in self.cancelled and now < start + SEND_DAYS:
                assert customers - self.forgotten <= current[name][0]
        assert not self.cancelled & set(current)
        for name, (customers, start) in current.items():
            for other, (theirs, then) in self.offered.items():
                if other != name and other not in self.unsent and customers & theirs:
                    self.reached.add("contacted again")
                    assert abs(start - then) >= WINDOW - JITTER
        self.sendable, self.offered = current, current | self.offered
        if len(current) > 1:
            self.reached.add("two lists")

    @invariant()
    def impact_is_the_sum_of_what_counts(self):
        reviews = self.shop.sql(
            "SELECT * FROM uplift.reviews WHERE verdict <> 'invalid' AND realized_profit NOTNULL"
        )
        counting = reviews[~reviews.campaign.isin(self.unsent | self.voided | self.rehearsed)]
        impact = self.shop.sql("SELECT * FROM uplift.impact")
        assert impact.n_campaigns.sum() == len(counting)
        assert impact.incremental_profit.sum() == pytest.approx(counting.realized_profit.sum())
        self.reached |= {"counted"} if len(counting) else set()
        self.reached |= {"left out"} if len(counting) < len(reviews) else set()


def test_no_sequence_of_moves_breaks_a_promise(template):
    reached = set()
    run_state_machine_as_test(
        lambda: Campaigns(template, reached),
        settings=settings(
            max_examples=12,
            stateful_step_count=30,
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate],  # Shrinking a failure would take longer than all the tests.
        ),
    )
    assert reached == {"two lists", "contacted again", "counted", "left out"}
