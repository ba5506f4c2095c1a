"""Where uplift keeps its local state."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path


def home() -> Path:
    """`UPLIFT_HOME`, else the platform's user data folder."""
    path = Path(os.environ.get("UPLIFT_HOME") or user_data_path("uplift")).expanduser().resolve()
    path.mkdir(parents=True, exist_ok=True)
    return path


def scratch() -> Path:
    """The scratch folder, cleared of what runs killed over a day ago left in it."""
    folder = home() / "scratch"
    folder.mkdir(exist_ok=True)
    for left in folder.iterdir():
        with suppress(OSError):
            if left.stat().st_mtime < time.time() - 86400:
                shutil.rmtree(left)
    return folder


def write_private(path: Path, text: str) -> None:
    """Replace a file at once with one that only its owner can read."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    draft.touch(0o600)
    draft.write_text(text)
    draft.replace(path)
