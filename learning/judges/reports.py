"""The judges' report cards for the command, the API and the admin, and what they say in words."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from annotations import ledger
from annotations.changes import refit_if_stale
from annotations.criteria import decode
from annotations.questions import find_criterion
from annotations.slices import MAX_FILTERS, parse_where
from annotations.totals import has_many_votes
from annotations.votes import winner_name
from learning.ranking.answers import answer_by_job, keeping_refusal
from learning.ranking.models import current_fit
from tiebreak.chat import plain_text, response_text
from tiebreak.errors import BadInput
from tiebreak.jobs import queue
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import JobContext
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project
from tiebreak.text import percent

CARDS = "judges"
BY_HELP = "Also measure each judge within each value of this field. May be repeated."
MAX_TEXT, REASONS = 4000, 3
COLUMNS = ("Compared", "Agreement", "95% interval", "Chance", "Kappa", "People", "First", "Longer", "Own model")
KEY = (
    "People is the agreement between two people. First, Longer and Own model are the points that it gives such a "
    "response above its due."
)
LEANINGS = {
    "first": ("the response that comes first", "its due"),
    "longer": ("the longer response", "people do"),
    "own_model": ("its own model", "people do"),
}


@dataclass(frozen=True)
class Query:
    where: Sequence[str] = ()
    by: Sequence[str] = ()
    criterion: str = ""

    def __post_init__(self) -> None:
        parse_where(self.where)
        if len(self.by) > MAX_FILTERS:
            raise BadInput(f"Split by at most {MAX_FILTERS} fields.", field="by")


def current_cards(project: Project, query: Query, progress: Progress = silent) -> dict[str, Any]:
    """Measure the judges on all the votes so far, however long that takes."""
    if not current_fit(project):
        refit_if_stale(project, progress)
    return _for_readers(project, {**_figures(project, query, progress), "stale": False})


def quick_cards(project: Project, query: Query) -> dict[str, Any] | Job:
    """Answer a web request without reading a large project's votes: with the cards, or the job that will make them."""
    if not has_many_votes(project):
        return current_cards(project, query)
    found = answer_by_job(project, CARDS, asdict(query))
    return found if isinstance(found, Job) else _for_readers(project, found)


def run_cards(job: JobContext) -> dict[str, Any]:
    return keeping_refusal(lambda: _figures(job.project, Query(**job.arguments["query"]), job.progress))


def _figures(project: Project, query: Query, progress: Progress) -> dict[str, Any]:
    # Imported here, so that a process that only serves forms never loads scipy.
    from learning.judges.cards import work_out_cards

    return work_out_cards(project, find_criterion(project, query.criterion), query.where, query.by, progress)


def _for_readers(project: Project, report: dict[str, Any]) -> dict[str, Any]:
    """Add the sentences, and the texts: only now, so that a job's stored report shows none that was withdrawn."""
    for card in report["judges"]:
        card["disagreements"] = list(
            _disagreements(project, [one["vote"] for one in card["disagreements"]], report["criterion"])
        )
        card["summary"] = list(_sentences(card))
    if settling := report["settling"]:
        settling["summary"] = _settling_sentence(settling)
    return report


def _disagreements(project: Project, votes: list[int], criterion: str) -> Iterator[dict[str, Any]]:
    parts = (f"comparison__{part}" for part in ("prompt", "response_a", "response_b"))
    found = ledger.standing(project).select_related(*parts).in_bulk(votes)
    for vote in filter(None, map(found.get, votes)):
        comparison, people = vote.comparison, list(ledger.counted(project).filter(comparison=vote.comparison))
        sides = {"a": comparison.response_a, "b": comparison.response_b}
        asked = "\n\n".join(map(plain_text, comparison.prompt.messages)) or str(comparison.prompt)
        preference = decode(vote.criteria).get(criterion, vote.preference)
        yield {
            "comparison": comparison.pk,
            "prompt": asked[-MAX_TEXT:],
            **{f"model_{side}": response.model for side, response in sides.items()},
            **{f"response_{side}": response_text(response.messages)[:MAX_TEXT] for side, response in sides.items()},
            "judge": winner_name(preference, both_bad=False),
            "people": winner_name(-preference, both_bad=False),
            "votes": sum(one.count for one in people),
            "reasoning": vote.reason,
            "reasons": [one.reason for one in people if one.reason][:REASONS],
        }


def cells(card: dict[str, Any]) -> list[str]:
    """Return `COLUMNS` for a card, or for one of its slices."""
    leanings = (card["bias"][name] for name in LEANINGS)
    return [
        f"{card['compared']:,}",
        percent(card["agreement"]),
        f"{percent(card['low'])} to {percent(card['high'])}" if card["compared"] else "–",
        percent(card["chance"]),
        "–" if card["kappa"] is None else f"{card['kappa']:.2f}",
        percent(card["human_agreement"]),
        *(f"{100 * one['value']:+.1f}" if one else "–" for one in leanings),
    ]


def _sentences(card: dict[str, Any]) -> Iterator[str]:
    if not card["compared"]:
        yield "People have voted on none of its comparisons, so nothing is known of how good it is."
    else:
        among = card["human_agreement"]
        people = "No comparison has two people's votes." if among is None else f"Two people agree {percent(among)}."
        yield (
            f"It agrees with a person {percent(card['agreement'])} of the time ({percent(card['low'])} to "
            f"{percent(card['high'])}) on {card['compared']:,} comparisons, ties included. Chance would give "
            f"{percent(card['chance'])}. {people}"
        )
        if not card["usable"]:
            yield "That does not yet show it to be better than chance, so do not rely on it."
    if card["gain"] != 1:
        yield f"With it, people's votes are worth about {card['gain']:.2f} times as many."
    for name, (what, measure) in LEANINGS.items():
        if (bias := card["bias"][name]) and not bias["low"] <= 0 <= bias["high"]:
            points = f"{100 * abs(bias['value']):.0f} points {'more' if bias['value'] > 0 else 'less'}"
            yield f"It gives {what} {points} than {measure}."


def _settling_sentence(found: dict[str, Any]) -> str:
    promised = f"an agreement of {found['agreement']:.0%}"
    if not found["tested"]:
        return f"Judges settle nothing yet: people's {found['labels']:,} random labels do not show {promised}."
    return (
        f"At {promised}, judges have settled {found['settled']:,} comparisons and left {found['unsure']:,} to people. "
        f"On comparisons like the settled ones, people agreed in {found['agreed']:,} of {found['tested']:,} tests."
    )


queue.register(CARDS, run_cards, label="Judges' report cards")
