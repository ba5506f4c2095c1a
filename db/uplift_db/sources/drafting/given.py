"""What the user has told `init`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NamedSources:
    """The tables, and the columns that the user has named."""

    history: str | None = None
    audience: str | None = None
    outcomes: str | None = None
    exclude: str | None = None
    id: str | None = None
    arm: str | None = None
    outcome: str | None = None
    control: str | None = None
    timezone: str | None = None
    time: str | None = None
    amount: str | None = None
    cluster: str | None = None
    sent_at: str | None = None
    sends: str | None = None
    events: tuple[str, ...] = ()
