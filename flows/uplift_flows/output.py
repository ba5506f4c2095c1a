"""Results as JSON, and as files."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from uplift.errors import UpliftError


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


def dumps(document: Any) -> str:
    return json.dumps(jsonable(document), ensure_ascii=False, indent=2)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    except OSError as error:
        raise UpliftError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
