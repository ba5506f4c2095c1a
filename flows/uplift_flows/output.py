"""Results as JSON, and as files."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from uplift.errors import UpliftError
from uplift.jsonable import jsonable


def dumps(document: Any) -> str:
    return json.dumps(jsonable(document), ensure_ascii=False, indent=2)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    if path.is_dir():
        raise UpliftError(f"Cannot write {path}: it is a folder.")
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
