"""`db upgrade`: migrate the schema, then find each open list's opt-outs."""

from uplift.errors import UpliftError
from uplift.report.results.housekeeping import Upgraded
from uplift_db import migrate
from uplift_db.store import programs
from uplift_flows import opt_outs
from uplift_flows.context import Context


def upgrade(context: Context) -> Upgraded:
    revision, unread = migrate.upgrade(context.database.store), {}
    with context.database.begin() as connection:
        names = programs.names(connection)
    for name in names:
        try:
            opt_outs.refresh(context, name)
        except UpliftError as error:
            unread[name] = str(error)
    return Upgraded(revision, unread)
