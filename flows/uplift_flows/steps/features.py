"""`features`: write what a model would see."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from uplift.campaign.windows import decision_time
from uplift.report import refusals
from uplift.report.results.housekeeping import FeaturesWritten
from uplift_db.files.write import write_rows
from uplift_db.sources.audience import read_audience
from uplift_db.sources.history import HistoryReader
from uplift_flows.context import Context
from uplift_flows.output import replacing


def features(
    context: Context, name: str, output: Path, as_of: datetime | None = None, history: bool = False
) -> FeaturesWritten:
    """The audience's as of a time; or the history's, with its arm, time and outcome."""
    program, notes = context.program(name), list[str]()
    if history and program.history is None:
        raise refusals.no_history(program)
    moment = decision_time(as_of, context.database.now(), program)
    with context.sources(program, moment) as sources, replacing(output) as file:
        tables: Iterator[pa.Table]
        if history and program.history:
            reader = HistoryReader(sources, program.history, notes)
            tables = iter([reader.as_table(reader.for_training(None, context.own_lists(name)))])
        else:
            shards = read_audience(sources, program.all_features, [program])
            tables = (s.features.add_column(0, program.id, s.about["id"]) for s in shards)
        rows = write_rows(tables, file, output)
    return FeaturesWritten(name, output, rows, program.all_features, notes)
