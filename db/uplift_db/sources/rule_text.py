"""An uplift tree's rules as words and as SQL over the user's own columns."""

from collections.abc import Mapping
from datetime import UTC, datetime

from uplift.learn.evidence.rules import Condition
from uplift_db.postgres.sql import literal
from uplift_db.sources.catalog import Column


def where_clause(conditions: list[Condition], columns: Mapping[str, Column]) -> str:
    """Never NULL for any row, so that it can also be negated."""
    return " AND ".join(_sql(c, columns[c.feature]) for c in conditions) or "true"


def description(conditions: list[Condition], columns: Mapping[str, Column]) -> str:
    return "; ".join(_words(c, columns[c.feature]) for c in conditions) or "everyone"


def _sql(condition: Condition, column: Column) -> str:
    subject = column.feature()
    if column.kind in ("float", "numeric") and column.type != "money":
        subject = f"nullif({column.sql}, 'NaN')"
    operator, value = condition.operator.upper(), condition.value
    if value is None:
        return f"{subject} {operator}"
    if isinstance(value, list):
        compared = f"({', '.join(map(literal, value))})"
    else:
        compared = f"{value!r}::real" if column.type == "float4" else repr(value)
    return f"coalesce({subject} {operator} {compared}, {str(condition.nulls).lower()})"


def _words(condition: Condition, column: Column) -> str:
    name, value, first = condition.feature, condition.value, condition.operator in ("<", "in")
    if value is None:
        return f"{name} is {'empty' if condition.nulls else 'filled in'}"
    if isinstance(value, list):
        text = f"is {'' if first else 'not '}{' or '.join(value)}"
    elif column.kind == "boolean":
        text = f"is {'false' if first else 'true'}"
    elif column.is_date:
        text = (
            f"{'before' if first else 'from'} {datetime.fromtimestamp(value * 86400, UTC):%Y-%m-%d}"
        )
    elif column.kind == "integer" and value % 1:
        text = f"at most {value // 1:,.0f}" if first else f"at least {value // 1 + 1:,.0f}"
    else:
        text = f"{'under' if first else 'at least'} {value:,g}"
    return f"{name} {text}{' (or empty)' if condition.nulls and condition.seen_null else ''}"
