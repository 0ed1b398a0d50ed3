"""Works out the report cards of a project's judges from all its votes. It reads no prompt or response."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson

from annotations import ledger
from annotations.judging.models import Judge
from annotations.models import Annotator, Comparison
from annotations.models.annotators import aliases_of
from annotations.slices import parse_where
from annotations.stored_slices import ProjectSlicer
from learning.judges.triage import SETTLED, UNSURE, judges_rule
from learning.options import JudgeOptions
from learning.refit.fit import assess_project, weigh_criterion
from learning.refit.load import LoadedVotes, load_votes
from learning.stats.judges.card import clearest_disagreements, report_card
from learning.stats.judges.panel import judge_votes
from learning.stats.ranking.slices import Slices
from learning.stats.trust.assessment import Assessment
from learning.stats.votes import OMISSION_CODES, Floats, Ints, positions
from tiebreak.db import bulk
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

DISAGREEMENTS = 10
# A shorter model's name is inside a judge's by chance.
SHORT_NAME = 4
IN_A_SLICE = ("compared", "agreement", "low", "high", "chance", "kappa", "human_agreement", "first_share", "bias")


def work_out_cards(
    project: Project, criterion: str, where: Sequence[str], by: Sequence[str], progress: Progress
) -> dict[str, Any]:
    loaded = load_votes(project, progress)
    slices = Slices(ProjectSlicer(project, loaded.judgment_ids), loaded.judgment_ids, parse_where(where), by)
    trust = assess_project(project, loaded, progress)
    answers, (weights, evidence, omitted) = weigh_criterion(project, loaded, trust, criterion)
    votes, cards = answers.votes, []
    # A ruling is left out and the votes under it are not, or the contested comparisons would look unanimous.
    voter_weight = np.append(trust.weight, 1)[votes.annotator]
    weight = votes.trusted_counts(voter_weight * evidence * ((weights > 0) | (omitted == OMISSION_CODES["ruled"])))
    judged, (first_shares, inconsistent) = judge_votes(votes, omitted), _orders(project, answers)
    answering = loaded.annotator_ids[np.unique(votes.annotator[judged])]
    judges = list(ledger.judges(project).filter(pk__in=answering.tolist()))
    for done, judge in enumerate(sorted(judges, key=lambda one: one.name)):
        progress(done, len(judges), "Measuring the judges")
        number, own_models = int(np.flatnonzero(loaded.annotator_ids == judge.pk)[0]), _own_models(judge, votes.models)

        def card_of(rows: Ints, number: int = number, own_models: list[int] = own_models) -> dict[str, Any]:
            # A slice chooses people's votes or the judge's. Either brings the other's on the same comparison.
            is_own, touched = votes.annotator == number, np.isin(votes.comparison, votes.comparison[rows])
            rows = np.union1d(rows, np.flatnonzero(is_own & touched))
            about: dict[str, Any] = {"own_models": np.array(own_models, np.int64), "first_shares": first_shares[rows]}
            card, met = report_card(votes.take(rows), weight[rows], omitted[rows], number, **about)
            worst = rows[met.row[clearest_disagreements(met, DISAGREEMENTS)]]
            both = inconsistent[rows[(is_own & judged)[rows]]]
            card["inconsistent"] = None if np.isnan(both).all() else round(float(np.nanmean(both)), 6)
            return card | {"disagreements": [{"vote": pk} for pk in loaded.judgment_ids[worst].tolist()]}

        parts = [(field, value, card_of(rows)) for field, value, rows in slices.parts()]
        cards.append(
            {
                "name": judge.name,
                **card_of(np.flatnonzero(slices.chosen)),
                "own_models": [votes.models[model] for model in own_models],
                "slices": [
                    {"by": field, "value": value, **{name: card[name] for name in IN_A_SLICE}}
                    for field, value, card in parts
                    if card["compared"]
                ],
            }
        )
    return {
        "judges": cards,
        "criterion": criterion,
        "settling": None if criterion else _settling(project, loaded, trust),
    }


def _orders(project: Project, loaded: LoadedVotes) -> tuple[Floats, Floats]:
    """Return for each vote the share of its verdicts for a side that chose the first, and 1 if its orders disagreed.

    Each is NaN where the vote cannot tell.
    """
    votes = loaded.votes
    for_left = np.sign(votes.preference) * votes.left_signs()
    first, inconsistent = np.where(for_left != 0, (for_left + 1) / 2, np.nan), np.full(len(votes), np.nan)
    for pk, orders in _stored_orders(project):
        if (at := positions(loaded.judgment_ids, np.array([pk]))[0]) >= 0:
            # A came first in the first order, and B in the second.
            chose_first = [winner == shown for winner, shown in zip(orders, "ab", strict=True) if winner != "tie"]
            first[at], inconsistent[at] = np.mean(chose_first) if chose_first else np.nan, orders[0] != orders[1]
    return first, inconsistent


def _stored_orders(project: Project) -> Iterator[tuple[int, list[str]]]:
    marked = ledger.standing(project).filter(annotator__in=ledger.judges(project), metadata__contains='"orders":')
    for page in bulk.pages(marked, "metadata"):
        for pk, stored in page:
            # An imported file may use the same keys for anything.
            match orjson.loads(stored):
                case {"judge": {"orders": ["a" | "b" | "tie", "a" | "b" | "tie"] as orders}}:
                    yield pk, orders


def _own_models(judge: Annotator, models: Sequence[str]) -> list[int]:
    """Return the models that are the judge's own: by its endpoints' model or, for an imported judge, by its name."""
    project, asked = judge.project, Judge.objects.filter(pk=judge.pk).first()
    renamed, called = aliases_of(project)["model"], _letters(asked.model if asked else judge.name)
    same = project.endpoints.filter(model=asked.model).values_list("name", flat=True) if asked else ()
    names = {renamed.get(name, name) for name in same}
    return [
        number
        for number, name in enumerate(models)
        if name in names or (len(_letters(name)) >= SHORT_NAME and _letters(name) in called)
    ]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _settling(project: Project, loaded: LoadedVotes, trust: Assessment) -> dict[str, Any] | None:
    if not (agreement := JudgeOptions.of(project).settle_agreement):
        return None
    panel, rule = judges_rule(loaded, trust, agreement)
    waiting = Comparison.objects.filter(project=project, votes=0)
    return {
        "agreement": agreement,
        "labels": int(panel.sampled.sum()),
        **{name: getattr(rule, name, 0) for name in ("tested", "agreed")},
        **{state: waiting.filter(triage=state).count() for state in (SETTLED, UNSURE)},
    }
