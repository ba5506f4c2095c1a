"""The errors that a user can mend. Anything else that escapes is a bug."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from unicodedata import normalize


class UpliftError(ValueError):
    """A mistake in the input; the message gives the rule, the value found and the way out."""


class Interrupted(UpliftError):
    """A lost connection, a lock not granted or a race lost: the only errors worth a retry."""


def quoted(value: object) -> str:
    """`repr` of the text, but for the full-width space of Japanese, which it would spell out."""
    return repr(str(value)).replace("\\u3000", "\u3000")


def listing(values: Iterable[object], limit: int = 12) -> str:
    """Quote values for a message, cut short after `limit`."""
    texts = [quoted(value) for value in values]
    more = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name closest to `name`, or nothing."""
    by_folded = {normalize("NFKC", option).casefold(): option for option in known}
    close = get_close_matches(normalize("NFKC", name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


@contextmanager
def disk_errors() -> Iterator[None]:
    """A full or read-only disk is the user's to mend."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES):
            raise
        place = error.filename or "the output, or the scratch folder in UPLIFT_HOME"
        raise UpliftError(f"Cannot use {place}: {os.strerror(error.errno)}.") from None
