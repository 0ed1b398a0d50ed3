"""Compares two models on a vote log, weighed as a project into which it was imported would weigh it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from learning.compare.engine.direct_votes import DirectVotes, Exchange, weigh
from learning.compare.engine.question import Question, Report
from learning.compare.engine.verdicts import make_report, with_texts
from learning.offline.log import open_log
from learning.offline.ranking import weigh_log
from learning.offline.rich_log import LogSlicer, Study
from learning.stats.criteria import Weighed, with_trust
from learning.stats.trust.rules import Rules
from learning.stats.votes import UNKNOWN, Votes
from tiebreak.errors import unknown_name
from tiebreak.files.shapes import Hints
from tiebreak.progress import Progress


def compare_file(
    file: str, hints: Hints, question: Question, min_seconds: float, progress: Progress
) -> tuple[Report, list[str]]:
    """Return the report, and the notes on how the file was read."""
    log = open_log(file, hints, progress, fields=[*question.fields, *["criteria"] * bool(question.criterion)])
    study, votes = log.study, log.study.votes
    for field, name in (("a", question.a), ("b", question.b)):
        if name not in votes.models:
            raise unknown_name("model", name, votes.models, field=field)
    # A log of nothing but judges' votes is there to be compared on.
    question = replace(question, with_judges=question.with_judges or study.has_only_judges)
    question = replace(question, criterion=study.find_criterion(question.criterion))
    trust, _ = weigh_log(study, min_seconds, progress)
    a, b = map(votes.models.index, (question.a, question.b))
    ids = np.flatnonzero((votes.model_a == a) & (votes.model_b == b) | (votes.model_a == b) & (votes.model_b == a))
    facing, rules, slicer = np.where(votes.model_a[ids] == a, 1, -1), Rules(min_seconds=min_seconds), LogSlicer(study)

    def between(criterion: str) -> tuple[Votes, Weighed]:
        answers, weighed = with_trust(votes, study.answers, criterion, trust, rules)
        theirs = answers.take(ids)
        return replace(theirs, preference=facing * theirs.preference), weighed.take(ids)

    overall, (weights, evidence, omitted) = between("")
    direct = DirectVotes(
        ids=ids,
        votes=overall,
        weight=weigh(overall, weights, evidence, plain=question.plain),
        omitted=omitted,
        evidence=evidence,
        everyone=lambda: votes.annotators,
        judges={name for name, is_judge in zip(votes.annotators, study.judges, strict=True) if is_judge},
        has_categories=len(slicer.groups("category")) > 1,
        slicer=slicer,
        read=partial(_read_texts, study, a),
    )
    criteria = {name: direct.on(*between(name), plain=question.plain) for name in study.answers.preferences}
    return with_texts(
        make_report({"": direct} | criteria, question), direct.read, () if question.named else votes.annotators
    ), log.notes


def _read_texts(study: Study, a: int, ids: Sequence[int]) -> dict[int, Exchange]:
    votes, found = study.votes, {}
    for at in ids if study.responses else ():
        responses = study.responses[votes.response_a[at]], study.responses[votes.response_b[at]]
        if votes.prompt[at] != UNKNOWN and responses[0].has_text:
            prompt = study.prompts[votes.prompt[at]]
            first, second = ((one.text, one.tool_calls) for one in responses)
            flipped = None if votes.flipped[at] == UNKNOWN else bool(votes.flipped[at])
            vote = (int(votes.preference[at]), flipped, study.remarks[at].reason)
            found[at] = Exchange.of((prompt.text, prompt.chat), first, second, vote, a_is_first=votes.model_a[at] == a)
    return found
