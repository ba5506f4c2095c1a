"""A document as one HTML file, with no scripts and nothing to fetch."""

from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from uplift import canvas
from uplift.report.document import Document


def render(document: Document) -> str:
    environment = Environment(
        loader=PackageLoader("uplift.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        vars(document),
        runs=lambda parts: groupby(parts, lambda part: type(part).__name__),
        # Matplotlib escapes the text in its SVG.
        svg=lambda chart: Markup(canvas.as_svg(chart.draw())),
    )
