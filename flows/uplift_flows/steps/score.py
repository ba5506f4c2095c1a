"""`score`: refresh `uplift.scores`, and preview the decision."""

from contextlib import closing

from uplift import archive
from uplift.campaign import series
from uplift.campaign.eligibility import Eligibility, Reason
from uplift.campaign.ids import Ids, Keys
from uplift.campaign.windows import Dates
from uplift.report import refusals
from uplift.report.results.models import Scored
from uplift.report.results.portfolios import Together
from uplift_db.sources.opt_outs import read_opt_outs
from uplift_db.store import outbox, partitions, portfolios, programs
from uplift_db.store import scores as stored_scores
from uplift_flows.context import Context
from uplift_flows.portfolio.ledger import Ledger
from uplift_flows.portfolio.members import each_member
from uplift_flows.scoring.outlook import outlook
from uplift_flows.scoring.rows import ScoreRows
from uplift_flows.scoring.scorer import Scorer


def score(context: Context, name: str) -> Scored | Together:
    if found := context.portfolio(name):
        results = each_member(context, found.portfolio.programs, lambda each: score(context, each))
        return Together(name, results, apart=True)
    program = context.program(name)
    program.need_audience()
    scorer, state = Scorer.live(context, program), context.state(name)
    result = context.stage("score the audience", lambda: _score(context, scorer, state))
    partitions.sweep(context.database, "_scores")
    return result


def _score(context: Context, scorer: Scorer, state: programs.ProgramState) -> Scored:
    program, name, model, model_id = (
        scorer.program,
        scorer.program.name,
        scorer.model,
        scorer.model_id,
    )
    if model is None or model_id is None or not scorer.known_arms:
        raise refusals.no_known_arm(program)
    now = context.database.now()
    today = Dates(now, now, now, now)
    past, settings = context.campaigns(name), program.campaign
    wave = series.next_wave(past, settings.waves, today)
    settings = series.cautious(settings) if series.unconfirmed(past) else settings
    with context.database.begin() as connection:
        governing = portfolios.of_program(connection, name)
        shared = Ledger.read(context, governing).shared([today]) if governing else None
        run_id, rows = stored_scores.new_id(connection), ScoreRows(scorer)
        with context.sources(program) as sources:
            rule, opt_outs = context.id_rule(sources), read_opt_outs(sources)
            with closing(rows.encoded(sources)) as encoded:
                table = partitions.fill(connection, "_scores", run_id, encoded)
        with partitions.indexing(connection, table):
            scores, opted_out = rows.scores(), opt_outs.keys(rule) if opt_outs else Keys([])
            eligibility = Eligibility(program, rule, wave, opted_out, Keys([]), shared)
            eligible = eligibility.reasons(scores.ids, scores.unit) == Reason.ELIGIBLE
            eligible[eligible] = ~Ids(scores.key[eligible], scores.folded[eligible]).seconds(rule)
            ahead = outlook(scorer, settings, scores, eligible)
        cautions = scorer.cautions(ahead.drift)
        programs.lock(connection, name)
        programs.refuse_if_erased_since(connection, name, state)
        stored_scores.replace(
            connection, run_id, name, model_id, scorer.labels, archive.dumps(ahead)
        )
        outbox.add(connection, cautions.events(), context.lineage)
    return Scored(
        program,
        model_id,
        len(scores),
        model.fitted_.binary,
        ahead.preview,
        cautions,
        series.busy_until(past, settings.waves, now),
    )
