"""Why a step will not go on."""

from uplift.errors import Interrupted, UpliftError, listing
from uplift.program.settings import Program

IN_SAMPLE = "The model was trained on these rows, so they cannot test it."


class NothingToLearn(UpliftError):
    """There is no history, and the campaigns so far are too few or too small."""


def nothing_to_learn(program: Program, some_rows: bool, notes: list[str]) -> NothingToLearn:
    lack = "too few reviewed rows on its arms" if some_rows else "no reviewed campaign"
    first = f"{program.name!r} has no [history] and {lack} to learn from."
    return NothingToLearn(" ".join([first, *notes, "Run `uplift target` for an experiment."]))


def no_model(program: Program, changed: list[str]) -> UpliftError:
    why = f"'s {listing(changed)} changed after training" if changed else " has no model yet"
    return UpliftError(f"{program.name!r}{why}. Run `uplift train {program.name}` first.")


def no_known_arm(program: Program) -> UpliftError:
    return UpliftError(
        f"The live model knows none of the arms {listing(program.treatments)}. Check their "
        "spelling, or run `uplift target` to explore them."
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
        "twice. Cancel it without --unsent; or add --force if none of those rows went out."
    )


def record_needs_history(program: Program) -> UpliftError:
    return UpliftError(f"record reads rows shaped like [history], and {program.name!r} has none.")


def already_recorded(other: str) -> UpliftError:
    return UpliftError(
        f"These rows are already stored, as the campaign {other!r}, and would count twice. To "
        "replace that campaign, void it first."
    )


def unnamed_review() -> UpliftError:
    return UpliftError("Name the campaign to review again, with --campaign.")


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
