"""The audience with every feature that a model reads, as of the run."""

from collections.abc import Iterator, Sequence

from uplift.program.settings import Events, Program
from uplift_db.sources.features import Current
from uplift_db.sources.reader import Sources
from uplift_db.sources.shard import Shard


def logs_for(
    features: list[str], programs: Sequence[Program]
) -> tuple[list[str], list[tuple[str, Events]]]:
    """The features that are plain columns, and the logs that make the rest.

    A live model may read what only its own version defines, so the first program to name one wins.
    """
    wanted, logs = [name for name in features if name not in programs[0].features], []
    for log, events in (item for program in programs for item in program.events.items()):
        if made := set(events.names(log)).intersection(wanted):
            logs.append((log, events))
            wanted = [name for name in wanted if name not in made]
    return [name for name in features if name in programs[0].features or name in wanted], logs


def read_audience(
    sources: Sources, features: list[str], programs: Sequence[Program]
) -> Iterator[Shard]:
    plain, logs = logs_for(features, programs)
    current = [(events.names(log), Current.read(sources, log, events)) for log, events in logs]
    for shard in sources.audience(plain):
        made: dict[str, object] = {}
        for names, table in reversed(current):
            made |= zip(names, table.of(sources.keys_of(shard)), strict=True)
        yield shard.with_features(features, made) if made else shard
