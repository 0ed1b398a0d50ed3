from datetime import timedelta

from django.utils import timezone

from annotations import totals, vocabulary
from support.rows import row
from tiebreak.admin import base
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run


def test_labels_are_those_of_the_projects_published_rows(project, load, command, jsonl):
    assert vocabulary.model_names(project) == vocabulary.categories(project) == []
    load(
        [
            row(1, model_a="b", model_b="a", category="maths"),
            row(2, model_a="b", model_b=""),
            row(3, model_a="c", model_b="b"),
        ]
    )
    command("import", "other", jsonl([row(4, model_a="foreign", category="foreign")]))
    load([row(5, model_a="hidden", category="hidden")])
    project.imports.filter(pk=project.imports.latest("pk").pk).update(published=None)
    assert (vocabulary.model_names(project), vocabulary.categories(project)) == (["a", "b", "c"], ["maths"])


def test_a_job_gives_a_large_study_the_totals_that_a_page_gives_a_small_one(load, signed_in, monkeypatch):
    def panels():
        return {panel.template: html for panel, html in web.get("/admin/p/study/").context["panels"]}

    load([row(number, winner="a", annotator="one", time=timezone.now().isoformat()) for number in range(5)])
    web, summed = (
        signed_in("curator"),
        [f"admin/{name}.html" for name in ("panels/progress", "panels/votes_per_day", "selection/panel")],
    )
    small, jobs = panels(), Job.objects.filter(kind=totals.JOB)
    assert not jobs.exists()

    monkeypatch.setattr(totals, "LARGE_PROJECT_ROWS", 4)
    assert "when you reload" in panels()["admin/panels/totals.html"]
    assert panels().keys().isdisjoint(summed)
    run(jobs.get().pk)
    large = panels()
    assert [large[name] for name in summed] == [small[name] for name in summed]
    assert jobs.count() == 1

    jobs.update(started=timezone.now() - totals.KEPT_FOR - timedelta(seconds=1))
    assert "5\xa0minutes ago" in panels()["admin/panels/totals.html"]
    assert jobs.count() == 2


def test_counts_stop_at_the_limit(load, signed_in, monkeypatch):
    load([row(number) for number in range(5)])
    web = signed_in("curator")
    assert "5 comparisons want votes" in web.get("/admin/p/study/").text
    monkeypatch.setattr(base, "COUNT_LIMIT", 4)
    assert "4+ comparisons want votes" in web.get("/admin/p/study/").text
    assert "4+ want votes" in web.get("/admin/p/study/queue/").text
