"""A portfolio's programs, side by side."""

from collections.abc import Callable, Iterable, Sequence

from uplift.decide.arbitrate import MOST_OFFERS
from uplift.errors import Interrupted, UpliftError
from uplift.program.settings import Program
from uplift.report import refusals
from uplift.report.results.portfolios import MemberFailed
from uplift_flows.context import Context


def each_member[T](
    context: Context, names: Iterable[str], step: Callable[[str], T]
) -> dict[str, T | MemberFailed]:
    """One program's fault stops no other. It is raised if they all fail."""
    results: dict[str, T | MemberFailed] = {}
    errors = []
    for name in names:
        try:
            results[name] = step(name)
        except Interrupted:
            raise
        except UpliftError as error:
            errors.append(error)
            results[name] = MemberFailed(name, str(error))
    if errors and len(errors) == len(results):
        raise errors[0]
    for result in results.values():
        if isinstance(result, MemberFailed):
            context.emit(*result.events())
    return results


def check_members(members: Sequence[Program]) -> None:
    """Two with one delivery log would each take the other's sends for their sender's mistakes."""
    if (arms := sum(len(program.treatments) for program in members)) > MOST_OFFERS:
        raise refusals.too_many_offers(arms, MOST_OFFERS)
    readers: dict[str, str] = {}
    for program in members:
        if (
            program.delivery
            and (other := readers.setdefault(program.delivery.source, program.name)) != program.name
        ):
            raise refusals.shared_log(other, program.name)
