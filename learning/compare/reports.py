"""A project's report on two models, for the command, the API, the admin and a shared link."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any, cast

from annotations.changes import refit_if_stale
from annotations.generation.models import missing_answers
from annotations.options import TaskOptions
from annotations.questions import find_criterion
from annotations.slices import may_name_people
from annotations.totals import has_many_votes
from annotations.vocabulary import MODELS
from learning.compare.engine.question import Question, Report
from learning.ranking.answers import answer_by_job, keeping_refusal
from learning.ranking.models import current_fit
from tiebreak.endpoints.models import describe_outcomes
from tiebreak.jobs import queue
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import JobContext
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

# Services may read the jobs of the first kind, which name no annotator and quote no word of a prompt.
FIGURES, FULL_REPORT = "compare", "compare-in-full"


def current_report(project: Project, question: Question, progress: Progress = silent) -> Report:
    """Answer on all the votes so far, with trust fitted to them, however long that takes."""
    question = _checked(project, question)
    if not current_fit(project):
        refit_if_stale(project, progress)
    return _with_texts(project, question, report_at_last_refit(project, question, progress))


def quick_report(project: Project, question: Question, *, may_refit: bool = True) -> Report | Job:
    """Answer a web request without reading a large project's votes: with a report, or the job that will make it."""
    question = _checked(project, question)
    if not has_many_votes(project):
        if may_refit:
            return current_report(project, question)
        return _with_texts(project, question, report_at_last_refit(project, question))
    is_full = question.named or question.why or may_name_people(question.fields)
    found = answer_by_job(project, FULL_REPORT if is_full else FIGURES, asdict(question))
    return found if isinstance(found, Job) else _with_texts(project, question, cast(Report, found))


def report_at_last_refit(project: Project, question: Question, progress: Progress = silent) -> Report:
    """Answer on all the votes so far, at the trust of the last refit. The report holds no prompt or response."""
    # Imported here, so that a process that only serves forms never loads scipy.
    from learning.compare.engine.verdicts import make_report
    from learning.compare.votes import load_direct_votes

    direct = load_direct_votes(project, question.a, question.b, progress, plain=question.plain)
    progress(0, None, "Comparing")
    report, missing = make_report(direct, question, TaskOptions.of(project).vetoes), missing_answers(project)
    # A model whose long or awkward answers were lost is judged only on its others.
    report["warnings"] += [
        f"Some calls to {name} gave no response, so their prompts are not in this: {describe_outcomes(missing[name])}."
        for name in (question.a, question.b)
        if name in missing
    ]
    return report


def check_models(project: Project, a: str, b: str) -> None:
    MODELS.check(project, a, field="a")
    MODELS.check(project, b, field="b")


def _checked(project: Project, question: Question) -> Question:
    check_models(project, question.a, question.b)
    return replace(question, criterion=find_criterion(project, question.criterion))


def _with_texts(project: Project, question: Question, report: Report) -> Report:
    """Read the texts only now, so that a job's stored report never shows one that has since been withdrawn."""
    if "why" not in report:
        return report
    from learning.compare.engine.verdicts import with_texts
    from learning.compare.votes import annotator_names, read_texts

    names = () if question.named else annotator_names(project)
    return with_texts(report, partial(read_texts, project, question.a), names)


def run_report(job: JobContext) -> dict[str, Any]:
    question = Question(**job.arguments["query"])
    return keeping_refusal(lambda: dict(report_at_last_refit(job.project, question, job.progress)))


queue.register(FIGURES, run_report, label="Two models' figures", shared=True)
queue.register(FULL_REPORT, run_report, label="Two models' report")
