"""Where each program stands."""

from typing import Any

from uplift_db import campaigns, programs
from uplift_db.database import Connection
from uplift_flows.steps.context import Context, Result, local

_SHOWN = 8


def status(context: Context, name: str | None = None) -> Result:
    result = Result({"programs": []})
    with context.database.begin() as connection:
        for each in [name] if name else programs.names(connection):
            result.data["programs"].append(_one(connection, each, result.lines))
    if not result.lines:
        result.lines.append("There are no programs. Try `uplift demo`, or `uplift init`.")
    return result


def _one(connection: Connection, name: str, lines: list[str]) -> dict[str, Any]:
    applied = programs.get(connection, name)
    program = applied.program
    models = campaigns.view(connection, "models", name, "model_id")
    past = campaigns.view(connection, "campaigns", name, "starts_at")
    verdicts = {
        row["campaign"]: row["verdict"] for row in campaigns.view(connection, "reviews", name)
    }
    live = next((row for row in models if row["live"]), None)
    impact = next(iter(campaigns.view(connection, "impact", name)), None)
    shown = campaigns.shown(connection, name)
    current = next(
        (r for r in campaigns.unexpired(connection, name) if r.campaign_id == shown), None
    )

    cron = f", runs at '{program.schedule.cron}' {program.timezone}" if program.schedule else ""
    lines.append(f"{name} (version {applied.version}{cron})")
    if live:
        ranking = "proven" if (live["qini_low"] or 0) > 0 else "unproven"
        lines.append(
            f"  Live model {live['model_id']}: {live['n_rows']:,} rows, trained "
            f"{local(live['trained_at'], program)}, ranking {ranking}."
        )
    else:
        lines.append("  No model yet.")
    if current:
        dates = f"from {local(current.starts_at, program)} to {local(current.send_until, program)}"
        lines.append(f"  The list {current.campaign!r} may be sent {dates}.")
    else:
        lines.append("  No list to send.")
    for row in past:
        row["verdict"] = verdicts.get(row["campaign"])
    lines += [
        f"  {row['campaign']}: {row['verdict'] or row['status']}, {row['n_to_send']:,} of "
        f"{row['n_audience']:,} on a contact, window ends {local(row['ends_at'], program)}"
        for row in past[-_SHOWN:]
    ]
    if impact:
        lines.append(
            "  Extra profit so far: {incremental_profit:,.0f} "
            "(95% interval {profit_low:,.0f} to {profit_high:,.0f}).".format(**impact)
        )
    return {
        "program": name,
        "program_version": applied.version,
        "live_model": live,
        "current_list": current.campaign if current else None,
        "campaigns": past,
        "impact": impact,
    }
