"""The reward model's examples: from a project's trusted votes and settled labels, or from a file or request."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import numpy as np
from django.db.models import QuerySet

from annotations.changes import refit_if_stale
from annotations.formats.rows import parse_row
from annotations.formats.shapes import detect
from annotations.models import Response
from annotations.options import TaskOptions
from annotations.votes import FULL_CONFIDENCE, PURPOSES
from learning.options import JudgeOptions
from learning.reward.network.scoring import Examples, Reply, pool_votes, prompt_hash
from learning.reward.settled import JudgeVotes, settled_labels, votes_behind
from learning.stats.judges.panel import judge_votes
from learning.stats.votes import RULING, UNKNOWN, Bools, Ints, Votes
from learning.stats.witnesses import within_rankings
from learning.versions.lineage import keys_of
from tiebreak.db import bulk
from tiebreak.errors import BadInput
from tiebreak.files.readers import Reader, Source, errors_at, file_rows, request_rows
from tiebreak.files.shapes import SAMPLE_ROWS, Hints, Sample, take_sample
from tiebreak.images.store import has_pictures
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

if TYPE_CHECKING:
    from learning.refit.load import LoadedVotes
    from learning.stats.trust.assessment import Assessment

# Their inputs fill at most about 0.6 GB with the default encoder.
MAX_COMPARISONS = 100_000
TEXT_COLUMNS = ("prompt__text", "text", "tool_calls")


def response_text(text: str, tool_calls: str) -> str:
    """Return a response as the model reads it. Outer white space is invisible on a page, so it must not count."""
    return f"{text}\n{tool_calls}".strip()


def readable(project: Project) -> QuerySet[Response]:
    """Return the responses that the model can judge. It reads text alone, so none may have or answer a picture."""
    return Response.objects.filter(
        ~has_pictures("steps"), ~has_pictures("prompt__chat"), project=project, has_text=True
    )


@dataclass(frozen=True, eq=False)
class Dataset:
    """A project's examples, and the votes that they were pooled from."""

    examples: Examples
    # For each person's vote: its primary key, its example, and 1 if it chose that example's A, -1 if B, or 0.
    judgment: Ints
    example: Ints
    side: Ints
    ruled: Ints  # the examples that a curator has settled
    left_out: int  # comparisons past the limit
    judges: JudgeVotes


def load_training_data(project: Project, progress: Progress) -> Dataset:
    """Pool people's votes and, if the project lets judges settle labels, those labels as they stand today."""
    if settles := bool(JudgeOptions.of(project).settle_agreement):
        refit_if_stale(project, progress)
    return load_dataset(project, progress, with_settled=settles)


def load_dataset(project: Project, progress: Progress, *, with_settled: bool = False) -> Dataset:
    """Pool a project's votes that have weight, without gold, vetoed winners, and texts that are unreadable or equal."""
    # These load scipy.
    from learning.refit.fit import assess_project
    from learning.refit.load import load_votes

    loaded = load_votes(project, progress)
    votes, trust = loaded.votes, assess_project(project, loaded, progress)
    weight = votes.trusted_counts(trust.weights * ~loaded.on_gold)
    by_judges = judge_votes(votes, trust.omitted) & ~loaded.on_gold
    if with_settled:
        votes, labels = settled_labels(project, loaded, by_judges)
        # A label weighs as one trusted vote, however many judges are behind it.
        weight = np.where(labels, 1.0, weight)
    has_text = np.isin(loaded.response_ids, keys_of(readable(project)))
    usable = (weight > 0) & has_text[votes.response_a] & has_text[votes.response_b]
    usable &= ~_for_vetoed(project, loaded, trust, votes)
    # People's come last, so that the limit drops model-labelled comparisons first.
    comparisons = np.concatenate([np.unique(votes.comparison[usable & kind]) for kind in (by_judges, ~by_judges)])
    usable &= np.isin(votes.comparison, comparisons[-MAX_COMPARISONS:])

    wanted = np.union1d(votes.response_a[usable], votes.response_b[usable])
    replies, index = _read_replies(loaded, wanted, progress)
    a, b = index[votes.response_a], index[votes.response_b]
    usable &= a != b
    votes, judged = votes.take(usable), by_judges[usable]
    hashes = _prompt_hashes(loaded, votes, replies, a[usable])
    pooled = replace(votes, response_a=a[usable], response_b=b[usable], prompt=hashes)
    examples, example, orientation = pool_votes(replies, pooled, weight[usable], judged)
    return Dataset(
        examples=examples.trimmed(),
        judgment=loaded.judgment_ids[usable][~judged],
        example=example[~judged],
        side=(np.sign(votes.preference) * orientation)[~judged],
        ruled=example[votes.purpose == RULING],
        left_out=max(len(comparisons) - MAX_COMPARISONS, 0),
        judges=votes_behind(loaded, by_judges, votes, hashes, examples.model_labelled[example]),
    )


def _read_replies(loaded: "LoadedVotes", wanted: Ints, progress: Progress) -> tuple[list[Reply], Ints]:
    """Return the distinct replies of the `wanted` responses, and for each loaded response its place among them."""
    indices: dict[Reply, int] = {}
    index = np.zeros(len(loaded.response_ids), np.int64)
    for number, keys in enumerate(bulk.chunks(loaded.response_ids[wanted].tolist())):
        progress(number * bulk.CHUNK, len(wanted), "Reading texts")
        rows = Response.objects.filter(pk__in=keys).order_by("pk").values_list(*TEXT_COLUMNS)
        found = [indices.setdefault((prompt, response_text(text, calls)), len(indices)) for prompt, text, calls in rows]
        index[np.searchsorted(loaded.response_ids, keys)] = found
    return list(indices), index


def _prompt_hashes(loaded: "LoadedVotes", votes: Votes, replies: Sequence[Reply], a: Ints) -> Ints:
    """Hash each vote's prompt. Without its text, each pair of responses or ranking counts as a prompt of its own."""
    prompts = np.array([prompt_hash(prompt) if prompt else -1 for prompt, _ in replies], np.int64)[a]
    pair_hashes = (loaded.texts[votes.response_a] + loaded.texts[votes.response_b]) // 2
    if votes.has_rankings:
        task = within_rankings(votes.cluster, np.zeros(len(votes), np.int64))
        pair_hashes = pair_hashes[np.unique(task, return_index=True)[1][task]]
    return np.where(prompts < 0, pair_hashes, prompts)


def _for_vetoed(project: Project, loaded: "LoadedVotes", trust: "Assessment", votes: Votes) -> Bools:
    """Tell which votes chose a text that has lost on a veto criterion, against any rival on its prompt."""
    from learning.refit.fit import find_pairs, weigh_criterion

    if not (vetoes := TaskOptions.of(project).vetoes):
        return np.zeros(len(votes), np.bool_)
    prompts = np.full(len(loaded.texts), UNKNOWN)
    prompts[votes.response_a] = prompts[votes.response_b] = votes.prompt
    said = np.unique(np.stack([prompts, loaded.texts]), axis=1, return_inverse=True)[1].ravel()
    weighed = (weigh_criterion(project, loaded, trust, name) for name in vetoes)
    lost = np.concatenate([find_pairs(answers, found.weights).rejected for answers, found in weighed])
    winner = np.where(votes.preference > 0, votes.response_a, votes.response_b)
    return np.asarray((votes.preference != 0) & np.isin(said[winner], said[lost]))


class Vote(TypedDict):
    """A vote to evaluate on. It is plain JSON, so that it can be a job's argument."""

    prompt: str
    a: str
    b: str
    preference: int
    weight: float
    purpose: int
    ranking: NotRequired[str]


def file_votes(source: Source, hints: Hints) -> Iterator[Vote]:
    """Return the votes of a file, in any shape that an import reads."""
    return _detected_votes(source.name, take_sample(Reader(source), hints), hints, partial(file_rows, source))


def request_votes(rows: Sequence[dict[str, Any]]) -> list[Vote]:
    return list(_detected_votes("rows", Sample(rows[:SAMPLE_ROWS]), Hints(), partial(request_rows, rows)))


def _detected_votes(
    name: str, sample: Sample, hints: Hints, each_record: Callable[..., Iterable[list[Vote]]]
) -> Iterator[Vote]:
    with errors_at(name):
        shape = detect(sample, hints)
    for votes in each_record(lambda record: [parse_vote(row) for row in shape.rows(record)]):
        yield from votes
    with errors_at(name):
        shape.finish()


def parse_vote(fields: dict[str, Any]) -> Vote:
    row = parse_row(fields)
    if row.vote is None:
        raise BadInput("a row to evaluate on needs a winner or a preference")
    if not row.responses[0].has_text:
        raise BadInput("a row to evaluate on needs the texts response_a and response_b")
    a, b = (response_text(response.text, response.tool_calls) for response in row.responses)
    weight = row.vote.count * (1 if row.vote.confidence is None else min(row.vote.confidence / FULL_CONFIDENCE, 1))
    purpose = PURPOSES.index(row.vote.purpose)
    vote = Vote(prompt=row.prompt.text, a=a, b=b, preference=row.vote.preference, weight=weight, purpose=purpose)
    return {**vote, "ranking": row.vote.ranking} if row.vote.ranking else vote


def examples_of(votes: Iterable[Vote]) -> Examples:
    """Pool parsed votes. Those between two equal texts are left out."""
    indices: dict[Reply, int] = {}
    table, rankings = [], {"": UNKNOWN}
    for vote in votes:
        if vote["a"] != vote["b"] and vote["weight"] > 0:
            a, b = (indices.setdefault((vote["prompt"], text), len(indices)) for text in (vote["a"], vote["b"]))
            about = a, b, prompt_hash(vote["prompt"]), rankings.setdefault(vote.get("ranking", ""), len(rankings))
            table.append((*about, vote["preference"], vote["purpose"], vote["weight"]))
    a_side, b_side, prompts, ranking, preference, purpose, weight = zip(*table, strict=True) if table else [()] * 7
    arrays = Votes.of(
        preference, response_a=a_side, response_b=b_side, prompt=prompts, cluster=ranking, purpose=purpose
    )
    return pool_votes(list(indices), arrays, np.array(weight, np.float64))[0]
