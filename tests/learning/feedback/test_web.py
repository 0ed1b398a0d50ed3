import pytest

from annotations.models import Comparison
from learning.feedback import jobs, rules
from learning.feedback.jobs import train, update
from learning.feedback.models import Category, Choice, Event, Snapshot
from support.feedback import contest, thumb
from tiebreak.projects.configuration import find_or_create_project

URL = "/api/v1/projects/study/feedback/"
HOSTILE = "<img src=x onerror=alert(1)>"


def test_the_other_routes(post, api, project):
    post([*contest(rounds=3), thumb("down", id="x", prompt="p", response="r")])
    train(project)
    curator = api("curator")
    for route in ("", "choices/", "categories/", "reliability/", "sample/", "policy/", "snapshots/", "rules/"):
        assert curator.get(URL + route).status_code == 200, route
    assert api("annotator").post(URL, thumb(), format="json").status_code == 403
    assert api("service", "reader").get(URL).status_code == 403
    assert curator.post(URL + "train/", {}, format="json").status_code == 202
    assert curator.post(URL + "comparisons/", {"event": "x", "response": "s"}, format="json").status_code == 201
    before, after = (curator.post(URL + "snapshots/", {}, format="json").json()["id"] for _ in range(2))
    lift = curator.get(URL + "lift/", {"before": before, "after": after}).json()
    assert lift["overall"]["probability"] == pytest.approx(0.5, abs=1e-3)
    curator.patch(f"{URL}rules/{rules.rule_id('git')}/", {"action": "Ask first."}, format="json")
    assert list(curator.put(URL + "categories/", {"a": {"keywords": ["b"]}}, format="json").json()) == ["a"]
    update(project)
    assert "When the task concerns git: Ask first." in curator.get(URL + "rules/markdown/").text


def test_pages_keep_markup_as_text_and_projects_apart(post, project, signed_in):
    texts = dict.fromkeys(("category", "context", "whatWentWrong", "prompt", "response", "tags"), HOSTILE)
    post([{**row, **texts} for row in contest(HOSTILE, HOSTILE + "2", rounds=3)])
    train(project)
    post({"task": HOSTILE}, "choose/")
    web, stranger = signed_in("curator"), signed_in("curator", "stranger", find_or_create_project("other"))
    for _ in range(2):
        web.post("/admin/p/study/snapshot/", {"name": HOSTILE})
    urls = [
        "/admin/p/study/",
        "/admin/p/study/reliability/",
        "/admin/p/study/rules/",
        f"/admin/p/study/rules/{rules.rule_id(HOSTILE)}/edit/",
    ]
    for model in (Event, Choice, Snapshot):
        listing = f"/admin/p/study/feedback/{model._meta.model_name}/"
        urls += [listing, f"{listing}{model.objects.latest('pk').pk}/change/"]
    for url in urls:
        page = web.get(url).text
        assert ("&lt;img src=x" in page, "<img src=x" in page) == (True, False), url
        assert "img src=x" not in stranger.get(url, follow=True).text, url


def test_a_curator_edits_categories_and_rules_and_queues(post, project, signed_in):
    post([thumb("down", context="refunds", prompt="p", response=str(number)) for number in range(3)])
    web, fields = (
        signed_in("curator"),
        {"project": project.pk, "name": "billing", "keywords": "refund", "action": "Sum."},
    )
    assert [web.post("/admin/p/study/feedback/category/add/", fields).status_code for _ in range(2)] == [302, 200]
    update(project)
    for name, count in (("billing", 3), ("Billing", 0)):
        assert web.get("/admin/p/study/feedback/event/", {"sorted_into": name}).context["cl"].result_count == count
    for action, shown in (("Check\r\ntwice.", "Check\ntwice."), ("", "Sum.")):
        web.post(f"/admin/p/study/rules/{rules.rule_id('billing')}/edit/", {"action": action})
        update(project)
        assert f"(refund): {shown}" in web.get("/admin/p/study/rules/markdown/").text
    web.post(
        "/admin/p/study/feedback/event/", {"action": "queue", "index": 0, "_selected_action": Event.objects.first().pk}
    )
    assert Comparison.objects.count() == 1
    web.post(f"/admin/p/study/feedback/category/{Category.objects.get(name='billing').pk}/delete/", {"post": "yes"})
    update(project)
    assert [rule["category"] for rule in rules.list_rules(project)] == ["uncategorized"]
    web.post("/admin/p/study/reliability/update/", {"beta": "0.3"})
    assert project.jobs.get(kind=jobs.TRAIN).arguments == {"beta": 0.3}


def test_a_renamed_category_keeps_its_rules_edited_action(post, project, signed_in):
    post([thumb("down", context="refunds", id=number) for number in range(3)])
    web, category = signed_in("curator"), Category.objects.create(project=project, name="billing", keywords="refund")
    update(project)
    web.post(f"/admin/p/study/rules/{rules.rule_id('billing')}/edit/", {"action": "Check twice."})
    renamed = {"project": project.pk, "name": "payments", "keywords": "refund"}
    web.post(f"/admin/p/study/feedback/category/{category.pk}/change/", renamed)
    update(project)
    assert [(one["category"], one["action"]) for one in rules.list_rules(project)] == [("payments", "Check twice.")]


def test_a_thumbs_down_without_a_rival_leads_to_a_form_for_one(post, signed_in):
    post(thumb("down", prompt="Why?", response="Because."))
    web, chosen = signed_in("curator"), {"action": "queue", "index": 0, "_selected_action": Event.objects.get().pk}
    form = web.post("/admin/p/study/feedback/event/", chosen).url
    assert list(web.post(form, {"response": "Because."}).context["form"].errors) == ["response"]
    web.post(form, {"response": "For this reason.", "model": "large"})
    assert Comparison.objects.values_list("response_b__text", "response_b__model").get() == (
        "For this reason.",
        "large",
    )
