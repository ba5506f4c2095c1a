"""An uplift tree's rules as words and as SQL over the user's own columns."""

from collections.abc import Mapping

from uplift.learn.evidence.rules import Condition
from uplift.report import words
from uplift_db.postgres.sql import literal
from uplift_db.sources.catalog import Column


def where_clause(conditions: list[Condition], columns: Mapping[str, Column]) -> str:
    """Never NULL for any row, so that it can also be negated."""
    return " AND ".join(_sql(c, columns[c.feature]) for c in conditions) or "true"


def description(conditions: list[Condition], columns: Mapping[str, Column]) -> str:
    return (
        "; ".join(words.condition(c, _kind(columns[c.feature])) for c in conditions) or "everyone"
    )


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


def _kind(column: Column) -> words.Kind:
    return "date" if column.is_date else "integer" if column.kind == "integer" else "number"
