"""A report in words, which the terminal, the page and the Markdown summary share."""

from collections.abc import Sequence
from typing import cast

from annotations.votes import list_omissions
from learning.compare.engine.question import FAILED, Check, CriterionResult, Loss, Question, Report, Result, Slice, Why
from learning.stats.ranking.standings import COMBINED, by_judges_alone, is_judges_alone
from tiebreak.text import percent

NAMED_IN_A_SENTENCE = 5
LEADS_ARE_LEADS = "These are leads, not findings: they were picked from many words after the fact, so test them."
NEEDS_PEOPLE = "Only judge models have voted. Collect people's votes, or give --allow-judges-alone."
NO_JUDGES_IN_SEQUENCE = "The sequential test takes no help from judges, so this rests on people alone."


def listed(items: Sequence[str]) -> str:
    shown = list(items[:NAMED_IN_A_SENTENCE])
    if more := len(items) - len(shown):
        shown.append(f"in {more:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def span(result: Result) -> str:
    return "–" if result["low"] is None else f"{percent(result['low'])} to {percent(result['high'])}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def criterion_label(criterion: CriterionResult) -> str:
    return "the veto criterion " * criterion["veto"] + criterion["name"]


def parts(report: Report) -> list[Slice]:
    """Return the criteria's verdicts in the form of slices, and then the slices."""
    criteria = [
        cast(Slice, {**one, "by": "criterion", "value": one["name"] + " (veto)" * one["veto"]})
        for one in report.get("criteria", ())
    ]
    return [*criteria, *report["slices"]]


def explanation(report: Report) -> str:
    """Say which criteria explain the overall vote, the most first."""
    shares = sorted(
        ((one["explains"], one["name"]) for one in report.get("criteria", ()) if one["explains"]), reverse=True
    )
    each = ", ".join(f"{name} {share:.0%}" for share, name in shares)
    return f"The criteria explain {sum(share for share, _ in shares):.0%} of the overall vote: {each}." * bool(shares)


def share_of_votes(loss: Loss) -> str:
    return f"{loss['win_rate']:.0%} of {counted(loss['votes'], 'vote')}"


def headline(report: Report) -> str:
    """Return the verdict in one sentence, with the slices that go against it."""
    a, b, verdict = report["a"], report["b"], report["verdict"]
    among = f" on {report['criterion']}" if "criterion" in report else ""
    among += f" where {report['where']}" if report["where"] else ""
    if not report["votes"]:
        return f"No direct vote between {a} and {b} counts{among}."
    overall = {
        "better": f"{a} is better than {b}",
        "worse": f"{a} is worse than {b}",
        "same": f"{a} and {b} are the same, to within {100 * report['margin']:g} points",
        "undecided": f"The votes cannot yet tell whether {a} is better than {b}",
    }[verdict]
    against = "better" if verdict == "worse" else "worse"
    places = [
        f"where {one['by']} is {one['value']} ({percent(one['win_rate'])})"
        for one in report["slices"]
        if one["verdict"] == against
    ]
    others = (one for one in report.get("criteria", ()) if one["name"] != report.get("criterion"))
    places += [f"on {criterion_label(one)} ({percent(one['win_rate'])})" for one in others if one["verdict"] == against]
    subject = "" if verdict in ("better", "worse") else f"{a} is "
    said = overall + among + (f", but {subject}{against} {listed(places)}." if places else ".")
    return by_judges_alone(said) if is_judges_alone(report) else said


def evidence(report: Report) -> str:
    """Return the figures behind the headline and, if it is undecided, what would settle it."""
    a = report["a"]
    if not report["votes"]:
        left_out = report["left_out"]
        return f"Votes left out: {list_omissions(left_out)}. {left_out[0]['remedy']}" if left_out else ""
    votes, prompts = counted(report["votes"], "vote"), counted(report["prompts"], "prompt")
    rate, interval = percent(report["win_rate"]), f"95% interval {span(report)}"
    if report["sequential"]:
        said = [f"{a} wins {rate} of a prompt's votes, on average over {prompts} with {votes} ({interval})."]
    elif "judges" in report and report["judges"]["mode"] == COMBINED:
        said = [f"{a} wins {rate}, going by people's {votes} on {prompts} with judges' help ({interval})."]
    else:
        said = [f"{a} wins {rate} of {votes} on {prompts} ({interval})."]
    if report["verdict"] == "undecided":
        if more := report["more_prompts"]:
            said.append(f"About {counted(_roughly(more), 'more prompt')} would have an even chance of settling it.")
        if (margin := report["supported_margin"]) and margin < 0.5:
            said.append(f"So far, {a} is shown to be not worse at a margin of {margin:g}.")
    return " ".join(said)


def summary(report: Report) -> str:
    return f"{headline(report)} {evidence(report)}".strip()


def outcome(check: Check) -> str:
    state = "passed" if check["passed"] else "failed" if check["exit_code"] == FAILED else "is undecided"
    return f"The check for {check['require']} {state}"


def method(question: Question, slices: int, *, by_conversation: bool) -> str:
    weights = "Every vote counts alike" if question.plain else "Votes are weighted by trust"
    interval = (
        "Every prompt counts alike, and the intervals hold however often you look"
        if question.sequential
        else "Intervals are clustered by prompt, and hold if the study's size was fixed beforehand"
    )
    corrected = f" Those of the {slices:,} slices are widened for their number (Holm)." if slices > 1 else ""
    turns = " The turns of a conversation count as one prompt." * by_conversation
    return f"{weights}, and a tie is half a win. {interval}.{turns}{corrected}"


def hidden_by_trust(a: str, places: str) -> str:
    return (
        f"If every vote counts alike, {a} is worse {places}. Most of those votes' weight was lost to the checks of "
        "trust. If their annotators know the subject, trust them; otherwise exclude them."
    )


def equal_style(report: Report, why: Why) -> str:
    if (style := why["equal_style"]) is None:
        return "The votes have no prompts or texts, or the responses never differ in length or style."
    interval = f"95% interval {percent(style['low'])} to {percent(style['high'])}"
    sampled = f" That rests on a sample of {why['prompts_read']:,} prompts." * (why["prompts_read"] < report["prompts"])
    features = listed(style["features"])
    return f"At equal {features}, {report['a']} would win {percent(style['win_rate'])} ({interval}).{sampled}"


def collecting(report: Report) -> str:
    """Say what has been queued, or could be, and whether the project collects for this pair."""
    said = []
    if "queued" in report:
        said.append(f"Comparisons put at the head of the queue: {report['queued']:,}.")
    elif report.get("queueable"):
        said.append(
            f"Comparisons of the two that could be asked first: {report['queueable']:,}. Give --queue to do so."
        )
    elif report.get("queueable") == 0 and not report["votes"]:
        said.append("No prompt has a response from both that could still be voted on. Import some.")
    states = {
        "collecting": "The project hands out only this pair, until the sequential test decides.",
        "exhausted": "The project collects only for this pair, and has run out of its comparisons. Import more.",
        "decided": "The sequential test has decided, so the project hands out no work. To go on, give --release.",
    }
    return " ".join([*said, states.get(report.get("collecting", ""), "")]).strip()


def _roughly(number: int) -> int:
    """Round up to two significant figures."""
    unit = 10 ** max(len(str(number)) - 2, 0)
    return int(-(-number // unit) * unit)
