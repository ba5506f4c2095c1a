"""How often ordinary campaigns are held or called invalid.

Retailers of several sizes run weekly campaigns in two waves for over a year, through seasons and a
holiday peak, while their audience and their opt-outs grow and their customers lapse and return.

uv run python benchmarks/false_alarms.py [--seed 101] [--weeks 56]
"""

import argparse
from collections import Counter
from datetime import timedelta

from harness import workspace
from retail import START, Retail
from uplift.simulate.retailer import Sender
from uplift_flows.steps.review import review
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train

# The smallest has about 8 orders a day.
SIZES = (400, 1000, 2500, 5000, 10_000, 20_000)


def live_a_year(database, n: int, seed: int, weeks: int, counts: Counter) -> None:
    world = Retail(database, n, seed, start=START + timedelta(days=61 * (seed % 6)))
    world.sql("CREATE TABLE joined AS SELECT 70 AS percent")
    audience = "SELECT f.* FROM features f, joined WHERE customer_id % 100 < percent"
    world.apply(audience={"source": audience}, campaign={"waves": 2})
    for week in range(weeks):
        for row in review(world.context, "retail", world.shop.now).summary().data["reviews"]:
            counts.update(["reviewed", row["verdict"]])
            if row["verdict"] == "invalid":
                print(f"  {n} customers, {row['campaign']}: {row['reason']}", flush=True)
        if week % 6 == 0:
            train(world.context, "retail")
        if campaign := getattr(target(world.context, "retail", world.shop.now), "campaign", None):
            counts.update(["made", campaign.status])
            if campaign.held:
                print(f"  {n} customers, {campaign.name}: {campaign.held_reason}", flush=True)
                # As if it was approved at the time, which for a past date `approve` cannot do.
                world.sql(
                    f"UPDATE uplift._campaigns SET state = 'published', send_until = starts_at WHERE campaign_id = {campaign.campaign_id}"
                )
            world.send(campaign, Sender(bounce_share=0.03))
        world.advance(7)
        world.sql(
            f"UPDATE joined SET percent = {70 + week // 2}; SELECT setseed({week / weeks});"
            "DELETE FROM opt_outs WHERE random() < 0.01;"
            "INSERT INTO opt_outs SELECT customer_id FROM features WHERE random() < 0.001"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--weeks", type=int, default=56)
    args, counts = parser.parse_args(), Counter()
    for index, size in enumerate(SIZES):
        with workspace(prefect=False) as (_, database):
            live_a_year(database, size, args.seed + index, args.weeks, counts)
        print(size, dict(counts), flush=True)
    print(
        f"Held: {counts['draft']} of {counts['made']}. Invalid: {counts['invalid']} of {counts['reviewed']}."
    )
