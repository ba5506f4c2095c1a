"""The report: one HTML file with no scripts and nothing to fetch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from uplift import canvas
from uplift.campaign.lifecycle import Campaign
from uplift.decide.preview import Outlook
from uplift.estimate import Estimate
from uplift.learn.evidence.drift import DRIFTED
from uplift.learn.evidence.held_out import Evidence
from uplift.program.portfolio import Portfolio
from uplift.program.settings import Program
from uplift.report import campaign_charts, model_charts, sentences
from uplift.report.results.portfolios import Standing
from uplift.report.results.summary import local
from uplift.review.result import Review
from uplift.review.verdict import amount

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Contents:
    """What a report shows. `reviews`, `running` and `rules` are rows of the SQL views."""

    program: Program
    made_at: datetime
    binary: bool
    reviews: Rows
    running: Rows
    latest: Review | None
    campaigns: list[Campaign]
    outlook: Outlook | None
    outlook_at: datetime | None
    model: dict[str, Any] | None
    evidence: Evidence | None
    rules: Rows
    date_features: list[str]


def render(contents: Contents) -> str:
    environment = _environment(contents.program)

    def lift(value: float | None) -> str:
        """Short, for tables whose headings give the unit."""
        return amount(_number(value), contents.binary).removesuffix(" points")

    environment.filters |= {
        "lift": lift,
        "lift_interval": lambda e: (
            f"{lift(e.estimate)} ({lift(e.low)} to {lift(e.high)})" if e.estimable else format(e)
        ),
    }
    return environment.get_template("report.html").render(
        vars(contents),
        svg=_svg,
        unit=", points" if contents.binary else "",
        charts=campaign_charts,
        model_charts=model_charts,
        sentences=sentences,
        drift_limit=DRIFTED,
    )


def render_portfolio(standing: Standing, spend: Rows, impact: Rows, made_at: datetime) -> str:
    """`spend` and `impact` are rows of those views."""
    page = _environment(standing.portfolio).get_template("portfolio.html")
    return page.render(standing=standing, spend=spend, impact=impact, made_at=made_at)


def _environment(subject: Program | Portfolio) -> Environment:
    environment = Environment(
        loader=PackageLoader("uplift.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )

    environment.filters |= {
        "money": _money,
        "count": "{:,.0f}".format,
        "share": "{:.0%}".format,
        "figure": format,
        "local": lambda moment: local(moment, subject),
    }
    environment.globals["interval"] = lambda *values: Estimate(*map(_number, values))
    return environment


def _svg(draw: Callable[..., Figure], *arguments: Any) -> Markup:
    # Matplotlib escapes the text in its SVG.
    return Markup(canvas.as_svg(draw(*arguments)))


def _number(value: float | None) -> float:
    return math.nan if value is None else value


def _money(value: Estimate | float | None) -> str:
    if isinstance(value, Estimate):
        return f"{value:,.0f}"
    return "none" if value is None else f"{value:,.0f}"
