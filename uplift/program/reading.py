"""Reading a program file, and telling two versions apart."""

import tomllib
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from uplift.errors import UpliftError, suggestion
from uplift.program.portfolio import Portfolio
from uplift.program.settings import Program, Section


def read_definition(path: Path) -> Program | Portfolio:
    """Parse and check a program or portfolio file, reporting every problem at once."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise UpliftError(f"Cannot read {path}: {error}") from None
    kind = Portfolio if "portfolio" in document else Program
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        # A key that takes a number or a word fails as both; the number's error says enough.
        found = [e for e in error.errors() if not str(e["loc"][-1:]).count("literal[")]
        raise problems_in(str(path), [_explain(item, kind) for item in found]) from None


def problems_in(subject: str, problems: list[str]) -> UpliftError:
    if len(problems) == 1:
        return UpliftError(f"{subject}: {problems[0]}")
    lines = "".join(f"\n  - {problem}" for problem in problems)
    return UpliftError(f"{subject} has {len(problems)} problems:{lines}")


def changes(old: Section, new: Section) -> list[str]:
    """A line for each key whose value differs."""
    before, after = _flatten(old.model_dump()), _flatten(new.model_dump())
    return [
        f"{key}: {before.get(key, 'unset')} -> {after.get(key, 'unset')}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def _flatten(document: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in document.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = repr(value)
    return flat


def _explain(error: ErrorDetails, whole: type[Section]) -> str:
    place = ".".join(map(str, error["loc"])).removesuffix(".constrained-float")
    if error["type"] == "extra_forbidden":
        section: Any = whole
        if len(error["loc"]) > 1:
            kind = whole.model_fields[str(error["loc"][0])].annotation
            section = next(k for k in (*get_args(kind), kind) if hasattr(k, "model_fields"))
        return f"unknown key {place!r}.{suggestion(str(error['loc'][-1]), section.model_fields)}"
    if error["type"] == "missing":
        return f"the key {place!r} is required"
    if error["type"] == "value_error":
        return f"{place}: {error['ctx']['error']}".removeprefix(": ")
    return f"{place}: {error['msg'].lower()}; found {error['input']!r}"
