"""Tables of different shapes, generated inside Postgres, each with its program."""

from dataclasses import dataclass
from pathlib import Path

from harness import sql

START, REVIEWED = "2025-03-03T09:00Z", "2025-03-20T09:00Z"


@dataclass(frozen=True)
class Shape:
    history: int
    audience: int
    numbers: int = 20
    texts: int = 0
    arms: int = 1
    uuid: bool = False

    def create(self, database, folder: Path, name: str) -> Path:
        """Make `history`, `audience` and `orders`, and return the program file."""
        columns = [f"random() AS x{j}" for j in range(self.numbers)]
        columns += [f"'v' || (random() ^ 2 * {3 + j**3})::int AS t{j}" for j in range(self.texts)]
        key = "md5(i::text)::uuid" if self.uuid else "i::bigint"
        rows = f"SELECT {key} AS id, {', '.join(columns)} FROM generate_series(1, {{}}) i"
        arm = f"(ARRAY{['none', *self.labels]})[1 + floor(random() * {self.arms + 1})]"
        sql(
            database,
            f"""
            SELECT setseed(0.5);
            DROP TABLE IF EXISTS history, audience, orders, usual, expert, floor;
            CREATE TABLE audience AS {rows.format(self.audience)};
            CREATE TABLE history AS SELECT *, (random() < {_CHANCE})::int AS y
            FROM (SELECT *, {arm} AS arm FROM ({rows.format(self.history)}) r OFFSET 0) r;
            CREATE TABLE orders AS
            SELECT id, timestamptz '{START}' + random() * interval '15 days' AS at
            FROM (SELECT *, 'none' AS arm FROM audience) r WHERE random() < {_CHANCE}
            """,
        )
        with database.store.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            for statement in ("VACUUM ANALYZE", "CHECKPOINT"):
                connection.exec_driver_sql(statement)
        features = [f"x{j}" for j in range(self.numbers)] + [f"t{j}" for j in range(self.texts)]
        arms = "".join(f"[arms.{label}]\ncost = 0.2\n" for label in self.labels)
        (path := folder / f"{name}.toml").write_text(
            f'name = "{name}"\nid = "id"\nfeatures = {features}\ncontrol = "none"\n'
            '[history]\nsource = "history"\narm = "arm"\noutcome = "y"\nrandomized = true\n'
            '[audience]\nsource = "audience"\n'
            '[outcome]\nvalue = 10\nsource = "orders"\ntime = "at"\nwindow_days = 14\n'
            f"{arms}[campaign]\nbudget = {self.audience * 0.05}\n"
        )
        return path

    @property
    def labels(self) -> list[str]:
        return [f"offer{arm}" for arm in range(self.arms)]


# Smooth terms, steps and interactions, in both the baseline and the effect.
_CHANCE = """
    0.04 + 0.15 * x0 * x1 + 0.05 * (x2 > 0.6)::int + 0.03 * sin(6 * x3)
    + (arm <> 'none')::int * (0.08 * x4 * (x0 > 0.4)::int + 0.03 * x1 - 0.02)
"""
MAIN = Shape(1_000_000, 5_000_000)
OTHERS = {
    "small": Shape(2000, 5000, numbers=6),
    "wide": Shape(100_000, 200_000, numbers=300),
    "ten_arms": Shape(200_000, 500_000, arms=10),
    "text": Shape(200_000, 500_000, numbers=5, texts=15, uuid=True),
}
