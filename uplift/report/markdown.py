"""Documents and results as the Prefect UI shows them."""

import base64
import re

from uplift.report.document import Chart, Document, Heading, Part, Table, Text
from uplift.report.results.summary import Summary
lazy from uplift.canvas import as_png


def of_document(document: Document) -> str:
    blocks = [f"# {escape(document.title)}", *map(of_part, document.opening)]
    for section in document.sections:
        parts = [part for part in section.parts if not isinstance(part, Chart) or part.main]
        blocks += [f"## {section.title}", *map(of_part, parts)]
    return "\n\n".join([*blocks, escape(document.footnote)])


def of_summary(title: str, summary: Summary) -> str:
    parts: list[Part] = [Text(warning, label="Note") for warning in summary.warnings]
    parts = [*map(Text, summary.lines), *parts, *summary.tables]
    parts += [Chart("chart", draw, "") for draw in summary.charts[-3:]]
    return "\n\n".join([f"# {escape(title)}", *map(of_part, parts)])


def of_part(part: Part) -> str:
    match part:
        case Text():
            label = f"**{escape(part.label)}:** " if part.label else ""
            return label + escape(part.text)
        case Heading():
            return f"### {escape(part.text)}"
        case Table():
            rows = [part.headings, ["---"] * len(part.headings), *part.rows]
            lines = (f"| {' | '.join(map(escape, row))} |" for row in rows)
            return "\n".join([escape(part.caption), "", *lines]).lstrip()
        case Chart():
            # Prefect shows PNG data, but not inline SVG.
            image = base64.b64encode(as_png(part.draw())).decode()
            return f"![{escape(part.title)}](data:image/png;base64,{image})\n\n{escape(part.says)}"


def escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&|~#!\n\r]", lambda found: f"&#{ord(found[0])};", text)
