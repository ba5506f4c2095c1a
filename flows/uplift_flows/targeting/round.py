"""One round of decisions: a program's campaign, or those of a portfolio's programs together."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from uplift.campaign.shared import Shared, footprint
from uplift.campaign.windows import Dates
from uplift.decide.assign import Decisions, randomize
from uplift.report import refusals
from uplift.report.results.campaigns import AlreadyMade, NobodyEligible, Targeted
from uplift.report.results.portfolios import MemberFailed
from uplift_db.database import Connection
from uplift_db.settings import scratch
from uplift_db.store import programs
from uplift_flows.context import Context
from uplift_flows.portfolio.ledger import Ledger
from uplift_flows.portfolio.members import each_member
from uplift_flows.targeting.arbitrate import own_plan, refuse_dear_control, share_out
from uplift_flows.targeting.campaign import settle
from uplift_flows.targeting.propose import Proposal, propose
from uplift_flows.targeting.publish import Publication
from uplift_flows.targeting.request import Request


class Round(ExitStack):
    """All of it is stored in the connection's transaction, which holds the portfolio's lock."""

    def __init__(
        self,
        context: Context,
        connection: Connection,
        ledger: Ledger | None,
        requests: Sequence[Request],
    ) -> None:
        super().__init__()
        self.context, self.connection, self.ledger = context, connection, ledger
        portfolio = ledger.portfolio if ledger else None
        dates = [Dates.of(each.program, each.starts_at, False, portfolio) for each in requests]
        self.shared: Shared | None = ledger.shared(dates) if ledger else None
        self.proposals: dict[str, Proposal] = {}

    def propose(self, request: Request) -> NobodyEligible | None:
        file = self.enter_context(tempfile.TemporaryFile(dir=scratch()))  # noqa: SIM115
        proposal, program = propose(self.context, request, file, self.shared), request.program
        if isinstance(proposal, NobodyEligible):
            return proposal
        if self.ledger:
            refuse_dear_control(proposal)
        self.proposals[program.name] = proposal
        if shared := self.shared:  # Where control is a contact, everyone eligible gets one.
            control = footprint(shared.portfolio.caps, program.contacts, program.channels)[:, 0]
            self.shared = shared.after(shared.key(proposal.scores.ids), control)
        return None

    def publish(self, budget: float | None) -> dict[str, Targeted | MemberFailed]:
        """`budget` limits them all together, beside what the portfolio's pace allows."""
        context, background = self.context, self.enter_context(ThreadPoolExecutor(1))
        pending = {
            name: Publication(context, self.connection, proposal.spool, background)
            for name, proposal in self.proposals.items()
        }
        if not pending:
            return {}
        decided = context.stage("decide and randomize", lambda: self._decide(budget))
        return context.stage("publish", lambda: self._store(pending, decided))

    def _decide(self, budget: float | None) -> dict[str, Decisions | MemberFailed]:
        if self.ledger and self.shared:
            paced = self.ledger.budget(
                {name: p.dates.starts_at for name, p in self.proposals.items()}
            )
            shares = share_out(
                list(self.proposals.values()),
                self.shared,
                paced if budget is None else min(budget, paced),
            )
            self.proposals = dict(zip(self.proposals, shares, strict=True))

        def draw(name: str) -> Decisions:
            return randomize(own_plan(self.proposals[name]), self.proposals[name].request.salt)

        return each_member(self.context, self.proposals, draw)

    def _store(
        self, pending: dict[str, Publication], decided: dict[str, Decisions | MemberFailed]
    ) -> dict[str, Targeted | MemberFailed]:
        results: dict[str, Targeted | MemberFailed] = {}
        ready = {}
        for each in pending.values():
            each.wait()
        for name, decisions in decided.items():
            if isinstance(decisions, MemberFailed):
                pending[name].withdraw()
                results[name] = decisions
            else:
                ready[name] = settle(
                    self.context, pending[name], self.proposals[name], decisions, self.ledger
                )
        for name in sorted(ready):  # All before any partition is attached, which locks too.
            programs.lock(self.connection, name)
        for name, store in ready.items():
            results[name] = store()
            if len(ready) > 1 and isinstance(results[name], AlreadyMade):
                raise refusals.portfolio_changed()
        return results
