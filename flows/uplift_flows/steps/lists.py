"""What can happen to a list once it is decided: approval, withdrawal, opt-outs and export."""

from typing import IO

from uplift.errors import UpliftError, listing
from uplift.program import changes
from uplift.review.window import days_after
from uplift_db import bulk, campaigns
from uplift_db.database import Row, lock_program
from uplift_db.snapshot import snapshot
from uplift_db.sources import Sources
from uplift_flows.steps import frozen, timing
from uplift_flows.steps.context import Context, Result, local
from uplift_flows.steps.eligibility import Keys


def approve(context: Context, name: str, campaign: str) -> Result:
    """Publish a draft. If its start has passed, its window moves to when it can be sent."""
    latest = context.program(name).program
    with context.database.begin() as connection:
        lock_program(connection, name)
        row = campaigns.get(connection, name, campaign)
        data = {"program": name, "campaign": campaign, "status": row.status}
        if row.status == "cancelled":
            raise UpliftError(f"The campaign {campaign!r} is cancelled, and cannot be approved.")
        if row.status != "draft":
            return Result(data, [f"The campaign {campaign!r} is already {row.status}."])
        for other in campaigns.of_program(connection, name):
            newer = other.campaign_id > row.campaign_id or other.starts_at > row.starts_at
            if newer and other.busy_until > other.starts_at:
                raise UpliftError(
                    f"The draft {campaign!r} was overtaken by {other.campaign!r}, so approving it "
                    "could contact customers twice. Cancel one of them."
                )
        program = context.program(name, row.program_version).program
        if dropped := [arm for arm in program.treatments if arm not in latest.treatments]:
            raise UpliftError(
                f"The draft {campaign!r} offers {listing(dropped)}, which the program no longer "
                "has. Cancel it, and target again."
            )
        now = context.database.now()
        delayed = days_after(now, program.campaign.start_delay_days, program.zone)
        starts_at = max(row.starts_at, delayed)
        with snapshot(context.database.source, program.timezone) as reader:
            dates = timing.dates(Sources(reader, program), starts_at)
        withdrawn = campaigns.opt_out(connection, row.campaign_id, _opted_out(context, row))
        campaigns.update(connection, row.campaign_id, status="published", **dates)
    data |= {"status": "published", "starts_at": starts_at, "opted_out": withdrawn}
    until = local(dates["send_until"], program)
    line = f"The campaign {campaign!r} is published, to be sent by {until}."
    return Result(
        data,
        [line, *([f"{withdrawn:,} customers have opted out since."] if withdrawn else [])],
        [f"It was decided before this change: {change}" for change in changes(program, latest)],
        events=[("campaign.published", data | {"n_to_send": row.n_to_send})],
    )


def cancel(context: Context, name: str, campaign: str, unsent: bool = False) -> Result:
    """Customers of a list that the sender could see stay ineligible, unless it was `unsent`."""
    program = context.program(name).program
    with context.database.begin() as connection:
        lock_program(connection, name)
        row = campaigns.get(connection, name, campaign)
        if row.status == "reviewed":
            raise UpliftError(f"The campaign {campaign!r} is reviewed, and cannot be cancelled.")
        offered = (
            row.send_until or row.origin == "record"
        ) and row.starts_at <= context.database.now()
        held = offered and not unsent and row.busy_until > row.starts_at
        busy_until = row.busy_until if held else row.starts_at
        campaigns.update(connection, row.campaign_id, status="cancelled", busy_until=busy_until)
    lines = [f"The campaign {campaign!r} is cancelled."]
    if held:
        lines.append(
            f"Its customers may have been contacted, so they are ineligible until "
            f"{local(busy_until, program)}. If nothing was sent, cancel again with --unsent."
        )
    return Result({"program": name, "campaign": campaign, "status": "cancelled"}, lines)


def refresh_opt_outs(context: Context, name: str) -> int:
    """Take customers who have since been excluded off every list that may yet be sent."""
    with context.database.begin() as connection:
        rows = campaigns.unexpired(connection, name)
        return sum(
            campaigns.opt_out(connection, r.campaign_id, _opted_out(context, r)) for r in rows
        )


def export(context: Context, name: str, output: IO[bytes]) -> Result:
    context.program(name)
    refresh_opt_outs(context, name)
    with context.database.begin() as connection:
        rows = bulk.export_list(connection, name, output)
    empty = ["Nobody is to be contacted now; `uplift status` shows the list's dates."] * (not rows)
    return Result({"program": name, "rows": rows}, [f"Exported {rows:,} customers."], empty)


def _opted_out(context: Context, row: Row) -> list[str]:
    program = context.program(row.program).program
    if not (program.audience and program.audience.exclude):
        return []
    with snapshot(context.database.source, program.timezone) as reader:
        excluded = Keys([Sources(reader, program).excluded()])
    listed = frozen.column(context.database, row, ["key", "loose", "customer_id"])
    return listed["customer_id"].filter(excluded.holds(listed["loose"].to_numpy())).to_pylist()
