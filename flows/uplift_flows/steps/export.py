"""`export`: write who is to be contacted now."""

from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from uplift.report import refusals
from uplift.report.results.housekeeping import Exported
from uplift_db.files.write import write_csv
from uplift_db.store import export as lists
from uplift_flows import opt_outs
from uplift_flows.context import Context


def export(
    context: Context,
    name: str,
    output: IO[bytes],
    new: bool = False,
    columns: list[str] | None = None,
) -> Exported:
    """With `new`, the rows are claimed, and stay so only if all of them were written."""
    program, columns = context.program(name), columns or []
    names = [*lists.COLUMNS, *columns]
    if repeated := sorted({column for column in names if names.count(column) > 1}):
        raise refusals.repeated_columns(repeated)
    audience = None
    if columns:
        with context.sources(program) as sources:
            audience = sources.audience_text(columns)
    opt_outs.refresh(context, name)
    with context.database.begin() as connection:
        rows, missing = lists.sendable(connection, name, claim=new), 0
        if audience is not None:
            places = pc.index_in(rows["customer_id"], audience.column(0).combine_chunks())
            rows = pa.table([*rows.columns, *audience.take(places).columns[1:]], names=names)
            missing = places.null_count
        write_csv(rows, output)
    return Exported(name, len(rows), new, missing)
