"""The controller's gate: a candidate against the similarity baseline, then against the active version."""

from learning.stats import gate
from routing.controller.engine.heads import TOOL
from routing.controller.engine.predictions import COLUMNS, Scores

BASELINE = "the similarity baseline"
# Among so many heads, one would often dip by chance. The choice of tool gets no such room.
HEAD_SLACK = 0.02


def too_few(scores: Scores) -> gate.Verdict | None:
    """Whether no comparison is possible on these rows."""
    rows, clusters = scores.of()
    verdict = gate.judge(rows, rows, clusters=clusters)
    if verdict.decision != gate.BELOW_THRESHOLD:
        return None
    return verdict.overruled(verdict.decision, f"{verdict.reason} One imported conversation in ten is held out.")


def decide(candidate: Scores, baseline: Scores, active: tuple[str, Scores] | None, margin: float) -> gate.Verdict:
    """It must win both comparisons. `active` is the serving version's name and scores, on the same rows."""
    verdicts = [_against_baseline(candidate, baseline, margin)]
    if active:
        verdicts.insert(0, _against_active(candidate, *active, margin))
    worst = min(verdicts, key=lambda one: (one.decision != gate.REGRESSION, one.decision == gate.SWAP))
    return worst.overruled(worst.decision, " ".join(one.reason for one in verdicts))


def _against_baseline(candidate: Scores, baseline: Scores, margin: float) -> gate.Verdict:
    """The baseline only chooses tools, so easy gains on other heads must not cover for choosing worse."""
    tool = _compare(candidate, baseline, BASELINE, TOOL)
    return tool if (tool.improvement or 0) < 0 else _compare(candidate, baseline, BASELINE, None, margin)


def _against_active(candidate: Scores, name: str, active: Scores, margin: float) -> gate.Verdict:
    for head in COLUMNS:
        (new, clusters), (old, _) = candidate.of(head), active.of(head)
        slack = 0 if head == TOOL else HEAD_SLACK
        if gate.judge(new + slack, old, clusters=clusters).decision == gate.REGRESSION:
            return _compare(candidate, active, name, head)
    return _compare(candidate, active, name, None, margin)


def _compare(candidate: Scores, other: Scores, name: str, head: str | None, margin: float = 0) -> gate.Verdict:
    (new, clusters), (old, _) = candidate.of(head), other.of(head)
    metric = {None: "score", TOOL: "tool accuracy"}.get(head, f"{head} score")
    return gate.judge(new, old, margin=margin, clusters=clusters, metric=metric, against=name)
