"""What `target` says of customers that it left out, and of lists that it did not make."""

from datetime import datetime

from uplift.arrays import Array
from uplift.program import Program
from uplift.review.window import JITTER
from uplift_db.database import Row
from uplift_flows.steps.context import Result, local


def hidden(program: Program, past: list[Row], starts_at: datetime, now: datetime) -> list[str]:
    """`uplift.targeting` holds one list, so either this or another may be out of sight."""
    lists = [row for row in past if row.status == "published" and row.send_until]
    if not lists:
        return []
    other = lists[-1]
    if other.starts_at > starts_at:
        return [f"uplift.targeting shows the later campaign {other.campaign!r}, not this."]
    replaced = starts_at if program.campaign.start_delay_days else now
    if other.send_until <= replaced + JITTER:
        return []
    return [
        f"This takes the place of {other.campaign!r} in uplift.targeting, which could be sent "
        f"until {local(other.send_until, program)}. If that has not gone out, cancel it with "
        "--unsent."
    ]


def left_out(reasons: Array) -> str:
    names = ("excluded", "in a campaign whose window is open", "in another wave")
    return ", ".join(f"{n:,} {why}" for n, why in zip(reasons[1:], names, strict=True) if n)


def nobody(program: Program, reasons: Array, open_: list[Row]) -> Result:
    reason = f"Nobody is eligible, so nothing was published: {left_out(reasons)}."
    if reasons[2]:
        first = min(open_, key=lambda row: row.busy_until)
        reason += f" The window of {first.campaign!r} ends {local(first.busy_until, program)}."
    return nothing(program, reason)


def nothing(program: Program, reason: str) -> Result:
    data = {"program": program.name, "campaign": None, "created": False, "reason": reason}
    return Result(data, warnings=[reason])
