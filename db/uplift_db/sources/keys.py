"""Customers are matched across sources by `key`, a 64-bit hash of the id that Postgres computes.

`folded` is the key of the id in lower case and without leading zeros.
"""

ID_SAMPLE = 2000
"""Ids enough to tell how a table spells them."""


def key_of(expression: str) -> str:
    return f'hashtextextended({expression} COLLATE "C", 0)'


def fold(expression: str) -> str:
    """As the store's `_match_form` does."""
    return f"""lower(ltrim({expression} COLLATE "C", '0'))"""


def both_keys(expression: str) -> str:
    return f"{key_of(expression)} AS key, {key_of(fold(expression))} AS folded"


def id_sample(rows: str) -> str:
    """A query for a random sample of the column `id` of `rows`."""
    return f"SELECT id FROM {rows} ORDER BY {key_of('id')} LIMIT {ID_SAMPLE}"
