"""Values as JSON can hold them."""

import math
from datetime import date
from decimal import Decimal
from typing import Any


def jsonable(value: Any) -> Any:
    """Plain JSON types; NaN and infinities become null."""
    match value:
        case dict():
            return {str(key): jsonable(item) for key, item in value.items()}
        case list() | tuple():
            return [jsonable(item) for item in value]
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case None | str() | int():
            return value
        case date():
            return value.isoformat()
    return jsonable(value.item()) if hasattr(value, "item") else str(value)
