"""The demo's program, and how it is told from a user's."""

import re

from uplift.program.settings import Program

DEMO_SCHEMA = "uplift_demo"
WINDOW_DAYS = 14
FEATURES = [
    "visits_90d",
    "days_since_visit",
    "avg_ticket",
    "app_user",
    "age",
    "km_to_store",
    "region",
]


def is_demo(program: Program) -> bool:
    """Whether it has the demo's name and reads the demo's own tables."""
    sources = [section.source for section in (program.history, program.audience) if section]
    own = [f"{DEMO_SCHEMA}.coupon_tests", f"{DEMO_SCHEMA}.customers"]
    return sources == own and re.fullmatch("latte(-demo)*", program.name) is not None


def demo_program(name: str, budget: float | None) -> Program:
    return Program.model_validate(
        {
            "name": name,
            "id": "customer_id",
            "features": FEATURES,
            "control": "none",
            "timezone": "UTC",
            "currency": "$",
            "history": {"source": f"{DEMO_SCHEMA}.coupon_tests", "arm": "arm", "outcome": "bought"},
            "audience": {
                "source": f"{DEMO_SCHEMA}.customers",
                "exclude": f"{DEMO_SCHEMA}.opt_outs",
            },
            "outcome": {
                "name": "purchases",
                "value": 4.5,
                "source": f"{DEMO_SCHEMA}.orders",
                "time": "ordered_at",
                "window_days": WINDOW_DAYS,
            },
            "delivery": {"source": f"{DEMO_SCHEMA}.sends", "time": "sent_at"},
            "arms": {"coupon": {"cost": 0.05, "cost_per_conversion": 1.0}},
            "campaign": {"budget": budget},
        }
    )
