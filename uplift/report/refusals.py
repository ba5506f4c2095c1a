"""Why a step will not go on."""

from uplift.errors import Interrupted, UpliftError, listing
from uplift.program.portfolio import Cap
from uplift.program.settings import Program
from uplift.report.results.portfolios import cap_in_words

IN_SAMPLE = "The model was trained on these rows, so they cannot test it."


class NothingToLearn(UpliftError):
    """There is no history, and the campaigns so far are too few or too small."""


def nothing_to_learn(program: Program, some_rows: bool, notes: list[str]) -> NothingToLearn:
    lack = "too few reviewed rows on its arms" if some_rows else "no reviewed campaign"
    first = f"{program.name!r} has no [history] and {lack} to learn from."
    return NothingToLearn(" ".join([first, *notes, "Run target for an experiment."]))


def no_model(program: Program, changed: list[str]) -> UpliftError:
    why = f"'s {listing(changed)} changed after training" if changed else " has no model yet"
    return UpliftError(f"{program.name!r}{why}. Run train first.")


def no_known_arm(program: Program) -> UpliftError:
    return UpliftError(
        f"The live model knows none of the arms {listing(program.treatments)}. Check their "
        "spelling, or run target to explore them."
    )


def history_not_recounted(program: Program, changed: list[str]) -> UpliftError:
    return UpliftError(
        f"{listing(changed)} changed, but the history's outcomes did not, so a model of them would "
        "be of the old outcome. Recount the history; or, if it already fits, run "
        f"`uplift train {program.name} --history-fits`."
    )


def bad_budget(budget: float) -> UpliftError:
    return UpliftError(f"The budget must be 0 or more, not {budget}.")


def unbudgetable_discount() -> UpliftError:
    return UpliftError(
        "With no model and no amounts in the last window, a discount cannot be budgeted. "
        "Limit the first campaign with the arm's capacity, and no budget."
    )


def raced(program: str, campaign: str) -> UpliftError:
    return UpliftError(
        f"Another campaign of {program!r} appeared while {campaign!r} was being decided, so "
        "nothing was published. Run it again if it is still wanted."
    )


def overtaken(draft: str, other: str) -> UpliftError:
    return UpliftError(
        f"The draft {draft!r} was overtaken by {other!r}, so approving it could contact customers "
        "twice. Cancel one of them."
    )


def dropped_arms(draft: str, arms: list[str]) -> UpliftError:
    return UpliftError(
        f"The draft {draft!r} offers {listing(arms)}, which the program no longer has. Cancel it, "
        "and target again."
    )


def claimed(campaign: str) -> UpliftError:
    return UpliftError(
        f"A sender has claimed rows of {campaign!r}, so freeing its customers could contact them "
        "twice. Cancel it plainly; or as unsent with force, if none of those rows went out."
    )


def record_needs_history(program: Program) -> UpliftError:
    return UpliftError(f"record reads rows shaped like [history], and {program.name!r} has none.")


def already_recorded(other: str) -> UpliftError:
    return UpliftError(
        f"These rows are already stored, as the campaign {other!r}, and would count twice. To "
        "replace that campaign, void it first."
    )


def unnamed_review() -> UpliftError:
    return UpliftError("Name the campaign to review again.")


def null_amounts(program: Program, campaign: str) -> UpliftError:
    return UpliftError(
        f"The amount {program.outcome.amount!r} is NULL or not a number in events of the campaign "
        f"{campaign!r}. Fill or filter them, and review again."
    )


def repeated_columns(names: list[str]) -> UpliftError:
    return UpliftError(f"An export would have the column {listing(names)} twice.")


def erased_meanwhile(campaign: str) -> Interrupted:
    return Interrupted(f"A customer of {campaign!r} was erased while it was being read.")


def all_in_two_arms() -> UpliftError:
    return UpliftError(
        "Every customer in the history is logged under two arms of one experiment. Check "
        "history.experiment, and any join that makes the history."
    )


def moved_by_aftermath(columns: list[str]) -> UpliftError:
    return UpliftError(
        f"{listing(columns)} cannot be a feature: events after the past campaigns have moved it, "
        "so it gives away their outcomes. Build it with [events]; or, if it never changes, list "
        "it under history.fixed."
    )


def no_history(program: Program) -> UpliftError:
    return UpliftError(f"{program.name!r} has no [history].")


def over_shared_budget(draft: str, portfolio: str, cost: float, left: float) -> UpliftError:
    return UpliftError(
        f"The draft {draft!r} costs {cost:,.2f}, and {portfolio!r} has {left:,.2f} left in that "
        "period. Raise its budget, or cancel the draft and target again."
    )


def over_cap(draft: str, cap: Cap, customers: int) -> UpliftError:
    return UpliftError(
        f"By now the draft {draft!r} would take {customers:,} customers past the cap of "
        f"{cap_in_words(cap)}. Approve it later, or cancel it and target again."
    )


def changed_rules(draft: str, arms: list[str]) -> UpliftError:
    return UpliftError(
        f"Who is eligible for {listing(arms)} has changed since {draft!r} was drafted. Cancel it "
        "and target again."
    )


def name_taken(name: str, by: str) -> UpliftError:
    return UpliftError(f"{name!r} is the name of a {by}. Programs and portfolios cannot share one.")


def in_other_portfolio(program: str, other: str) -> UpliftError:
    return UpliftError(
        f"{program!r} is in the portfolio {other!r}, and a program can be in only one."
    )


def unknown_channel(channel: str, known: list[str]) -> UpliftError:
    others = f"They use {listing(known)}." if known else "Give arms a `channel` in their programs."
    return UpliftError(
        f"A cap is on the channel {channel!r}, which no arm of its programs has. {others}"
    )


def portfolio_changed() -> Interrupted:
    return Interrupted("A portfolio or one of its campaigns changed during this run.")


def nothing_to_explain(program: str) -> UpliftError:
    return UpliftError(
        f"{program!r} has made no campaign yet. `uplift.scores` has its predictions."
    )


def rows_pruned(campaign: str) -> UpliftError:
    return UpliftError(f"The customers' rows of {campaign!r} were pruned.")


def shared_log(first: str, second: str) -> UpliftError:
    return UpliftError(
        f"{first!r} and {second!r} have the same delivery.source, so each would count the other's "
        "sends as its own. Give each a SELECT of its own rows."
    )


def too_many_offers(arms: int, most: int) -> UpliftError:
    return UpliftError(f"A portfolio's programs may have {most} arms in all, not {arms}.")


def which_draft(program: str, waiting: list[str], held: list[str]) -> UpliftError:
    if waiting:
        return UpliftError(f"Several drafts wait: {listing(waiting)}. Name the one to approve.")
    if held:
        return UpliftError(
            f"No draft waits, but {listing(held)} is held. Name it to send it anyway."
        )
    return UpliftError(f"{program!r} has no draft that waits.")


def named_for_later(name: str) -> UpliftError:
    return UpliftError(
        f"The name {name!r} is a later date, but the list would go out now. To start it then, give "
        "that date as the time (as of); to send it now, give it another name."
    )
