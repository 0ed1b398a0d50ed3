"""The admin's pages for gold: its pass rates, and writing, promoting, editing and retiring it."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import F, FloatField, QuerySet
from django.db.models.functions import Cast, NullIf
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from annotations.admin.display import sides, snippet
from annotations.gold import questions
from annotations.models import Comparison, Gold
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.current import page_url
from tiebreak.admin.display import badge, bar, column, link, list_url, text_column
from tiebreak.admin.forms import EditForm, PageForm, form_page, text_area
from tiebreak.admin.pages import project_page, render_page, showing_refusal
from tiebreak.projects.models import Project
from tiebreak.text import shorten

ANSWERS = {questions.WINNERS[direction]: label for direction, label in questions.ANSWER_LABELS.items()}
CANDIDATES_SHOWN = 100
# Gold that most people fail is more likely wrong than they are.
DOUBT_AFTER, DOUBT_BELOW = 5, 0.5


class AnswerForm(PageForm):
    winner = forms.ChoiceField(label="Right answer", choices=list(ANSWERS.items()), help_text="Any strength passes.")
    explanation = text_area(
        3,
        required=False,
        help_text="Shown in the qualification round. Sides are random there, so do not call a response A or B.",
    )


class WriteForm(AnswerForm):
    headings = {"prompt": "What annotators see", "winner": "What they should answer"}
    field_order = ["prompt", "response_a", "response_b"]
    prompt = text_area(3)
    response_a = text_area(5, label="Response A", strip=False)
    response_b = text_area(5, label="Response B", strip=False)


class GoldForm(AnswerForm, EditForm):
    is_active = forms.BooleanField(
        label="In use", required=False, help_text="Retired gold is neither served nor marked."
    )


def answer_badge(direction: int) -> str:
    return badge(questions.ANSWER_LABELS[direction], questions.WINNERS[direction] if direction else "plain")


@admin.register(Gold)
class GoldAdmin(ReadOnlyProjectAdmin):
    add_page, add_label = "gold_write", "Write gold"
    empty_text = "Gold is a comparison whose answer you know. It is mixed into the work to check annotators."
    change_list_template = "admin/annotations/gold_list.html"
    change_form_template = "admin/annotations/gold.html"
    list_display = ("asked", "answer", "pass_rate", "source", "state")
    list_filter = ("is_active", "source")
    list_select_related = ("comparison__prompt",)
    search_fields = ("comparison__prompt__text", "explanation")
    ordering = ("pk",)
    actions = ("retire", "restore")

    asked = text_column("prompt", "comparison.prompt", 70)
    answer = column("right answer", "direction", answer_badge, ordering="direction")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rate = Cast("passed", FloatField()) / Cast(NullIf(F("answers"), 0), FloatField())
        return questions.with_results(super().get_queryset(request)).alias(rate=rate)

    @admin.display(description="passed", ordering="rate")
    def pass_rate(self, row: Any) -> str:
        return bar(row.passed, row.answers) if row.answers else "No answers yet"

    def state(self, row: Any) -> str:
        if not row.is_active:
            return badge("Retired")
        doubtful = row.answers >= DOUBT_AFTER and row.passed < DOUBT_BELOW * row.answers
        return badge("Most answers are wrong", "warn") if doubtful else badge("In use", "good")

    @admin.action(description="Retire")
    def retire(self, request: HttpRequest, rows: QuerySet[Gold]) -> None:
        self._set_active(request, rows, False, "Retired")

    @admin.action(description="Put back in use")
    def restore(self, request: HttpRequest, rows: QuerySet[Gold]) -> None:
        self._set_active(request, rows, True, "Back in use")

    def _set_active(self, request: HttpRequest, rows: QuerySet[Gold], is_active: bool, done: str) -> None:
        changed = sum(questions.edit_gold(row, actor=request.user.get_username(), is_active=is_active) for row in rows)
        messages.success(request, f"{done}: {changed:,}.")

    def page_context(self, request: HttpRequest, row: Gold) -> dict[str, Any]:
        comparison = row.comparison
        return {
            **sides(comparison),
            "answer": answer_badge(row.direction),
            "edit_url": page_url("gold_edit", row.project, row.pk),
            "facts": {
                "Passed": self.pass_rate(row),
                "State": self.state(row),
                "Source": row.get_source_display(),
                "Answers": link(comparison, "See each one"),
            },
        }


def _show(row: Gold) -> HttpResponse:
    return redirect("admin:annotations_gold_change", row.pk)


@project_page("gold/write/", name="gold_write", title="Write a gold comparison", under=Gold)
def write_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def write(**answers: Any) -> HttpResponse:
        return _show(questions.write_gold(project, actor=request.user.get_username(), **answers))

    return form_page(request, WriteForm(request), write, button="Add gold")


@project_page("gold/<int:pk>/edit/", name="gold_edit", title="Edit gold", under=Gold)
def edit_page(request: HttpRequest, project: Project, pk: int) -> HttpResponseBase:
    row = get_object_or_404(Gold.objects, project=project, pk=pk)

    def edit(**answers: Any) -> HttpResponse:
        questions.edit_gold(row, actor=request.user.get_username(), **answers)
        return _show(row)

    initial = {"winner": questions.WINNERS[row.direction], "explanation": row.explanation, "is_active": row.is_active}
    form = GoldForm(request, initial=initial)
    form.headings = {"winner": str(row.comparison.prompt)}
    return form_page(request, form, edit, button="Save")


@project_page("gold/starter/", name="gold_starter")
@require_POST
def add_starter(request: HttpRequest, project: Project) -> HttpResponseBase:
    added = questions.add_starter_gold(project, actor=request.user.get_username())
    messages.success(request, f"Added {added} starter comparisons." if added else "You have the starter gold already.")
    return redirect(list_url(Gold))


@project_page("gold/promote/", name="gold_promote", title="Promote unanimous results to gold", under=Gold)
def promote_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    if request.method == "POST":
        chosen = [int(pk) for pk in request.POST.getlist("comparisons") if pk.isdecimal() and len(pk) < 19]
        with showing_refusal(request):
            promoted = questions.promote(project, chosen, actor=request.user.get_username())
            messages.success(request, f"Promoted to gold: {len(promoted):,}.")
            return redirect(list_url(Gold))
    found = list(questions.unanimous(project)[:CANDIDATES_SHOWN])
    related = Comparison.objects.select_related("prompt", "response_a", "response_b")
    comparisons, candidates = related.in_bulk([row["comparison"] for row in found]), []
    for row in found:
        one = comparisons[row["comparison"]]
        ranked = [snippet(one.response_a), snippet(one.response_b)][:: 1 if row["low"] > 0 else -1]
        candidates.append((one, link(one, shorten(one.prompt, 60)), *ranked, row["voters"]))
    context = {"candidates": candidates, "needed": questions.UNANIMOUS_VOTERS, "capped": len(found) == CANDIDATES_SHOWN}
    return render_page(request, "admin/annotations/gold_promote.html", context)
