"""Reading the delivery log: what the sender really did."""

from datetime import datetime, time

import pyarrow as pa

from uplift.campaign.lifecycle import Campaign
from uplift.campaign.windows import JITTER
from uplift.program.settings import DeliveryLog
from uplift_db.postgres.sql import literal, timestamp
from uplift_db.sources.keys import both_keys
from uplift_db.sources.reader import Sources


class Log:
    def __init__(self, sources: Sources, settings: DeliveryLog) -> None:
        self.sources, self.settings = sources, settings
        self.source = source = sources.tables.source(settings.source)
        self.time = source.column(settings.time).moment("delivery.time", sources.program.timezone)
        self.customer = sources.matching_id(source)
        self.arm = settings.arm and source.column(settings.arm).label()
        self.campaign = settings.campaign and source.column(settings.campaign).label()
        self.arrived = "true"
        if settings.delivered:
            self.arrived = sources.condition(source, "delivery.delivered", settings.delivered)

    def messages(self, campaign: Campaign) -> pa.Table:
        """A row per customer who was sent something: `key`, `folded`, `arrived`, `delay` in seconds
        and, if the log has it, `arm` as a position in the campaign's arms.
        """
        at, zone = self.time.sql, self.sources.program.zone
        start, end = campaign.starts_at, campaign.busy_until - JITTER
        if self.time.type == "date":
            # The last day may be the next campaign's first.
            start, end = (datetime.combine(m.astimezone(zone), time(), zone) for m in (start, end))
            end = max(end, start + JITTER)
        wanted = [f"{at} >= {timestamp(start)}", f"{self.customer} NOTNULL"]
        if self.campaign:
            wanted.append(f"{self.campaign} = {literal(campaign.name)}")
            end = campaign.ends_at
        wanted.append(f"{at} < {timestamp(end)}")
        arm = "NULL::int"
        if self.arm:
            arm = f"array_position(ARRAY[{', '.join(map(literal, campaign.arms))}], {self.arm}) - 1"
            # Other programs' messages are passed over, and so is a holdout that is only logged.
            sent = ", ".join(str(i) for i, is_contact in enumerate(campaign.contacts) if is_contact)
            wanted.append(f"{arm} = ANY('{{{sent}}}')")
        delay = f"date_part('epoch', min(at)::timestamptz - {timestamp(campaign.starts_at)})"
        table = self.sources.snapshot.table(
            f"SELECT {both_keys('id')}, bool_or(arrived) AS arrived, {delay} AS delay, "
            "coalesce(max(arm) FILTER (WHERE arrived), max(arm)) AS arm "
            f'FROM (SELECT {self.customer} COLLATE "C" AS id, {at} AS at, {arm} AS arm, '
            f"{self.arrived} AS arrived FROM {self.source.sql} WHERE {' AND '.join(wanted)}) m "
            "GROUP BY id"
        )
        return table if self.arm else table.drop_columns("arm")
