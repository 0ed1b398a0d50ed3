"""The admin's lists of thumbs, of the sampler's choices and of categories."""

import json
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.humanize.templatetags.humanize import naturaltime
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.utils.html import format_html_join

from annotations.models.comparisons import LABEL_LENGTH
from learning.feedback import categories, comparisons, keywords
from learning.feedback.models import (
    Category,
    Choice,
    Event,
    Signal,
    Summary,
)
from tiebreak import chat
from tiebreak.admin.base import ProjectAdmin, ReadOnlyProjectAdmin
from tiebreak.admin.current import current_project
from tiebreak.admin.display import badge, bar, column, list_link, share_bar
from tiebreak.admin.forms import PageForm, form_page, text_area
from tiebreak.admin.pages import project_page
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project
from tiebreak.text import shorten

MAX_QUEUED = 500
SIGNAL_TONES: dict[int, str] = {Signal.UP: "good", Signal.DOWN: "bad", Signal.NEUTRAL: "plain"}
HEADINGS = {
    **{"whatWentWrong": "What went wrong", "whatToChange": "What to change", "whatWorked": "What worked"},
    **{"message": "Message", "last_action": "Last action", "richContext": "More context"},
}


class CategoryFilter(admin.SimpleListFilter):
    title = "category"
    parameter_name = "sorted_into"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        reports = Summary.objects.filter(project=current_project(request)).values_list("report__categories", flat=True)
        names = {*(reports.first() or ()), *request.GET.getlist(self.parameter_name)}
        return [(name, name) for name in sorted(names)]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Event]) -> QuerySet[Event]:
        return keywords.in_category(queryset, name) if (name := self.value()) else queryset


@admin.register(Event)
class EventAdmin(ReadOnlyProjectAdmin):
    empty_text = "Send thumbs to the API, or import a file of the kind feedback."
    change_form_template = "admin/feedback/event.html"
    list_display = ("about", "thumb", "sorted_into", "model", "when")
    list_filter = ("signal", CategoryFilter)
    search_fields = ("context", "remarks", "prompt", "=model", "=external_id", "=decision_id")
    actions = ("queue",)

    when = column("Time", "time", naturaltime, ordering="time")

    @admin.display(description="Event")
    def about(self, event: Event) -> str:
        return shorten(event.gist, 60) or str(event)

    @admin.display(ordering="signal")
    def thumb(self, event: Event) -> str:
        return badge(event.get_signal_display(), SIGNAL_TONES[event.signal])

    @admin.display(description="Categories")
    def sorted_into(self, event: Event) -> str:
        return format_html_join(" ", "{}", [(badge(name),) for name in event.category_names])

    @admin.action(description="Queue thumbs-down as comparisons")
    def queue(self, request: HttpRequest, queryset: QuerySet[Event]) -> HttpResponse | None:
        events, rows, causes = list(queryset[: MAX_QUEUED + 1]), [], []
        if len(events) > MAX_QUEUED:
            messages.error(request, f"Select up to {MAX_QUEUED} events at a time.")
            return None
        for event in events:
            try:
                rows.append(comparisons.comparison_row(event))
            except BadInput as error:
                if error.field == "response" and len(events) == 1:
                    return redirect("admin:feedback_rival", event.pk)
                causes.append(f"{error} Its page has a form for that." if error.field == "response" else str(error))
        if rows:
            added = comparisons.queue_rows(events[0].project, rows, actor=request.user.get_username())
            messages.success(request, f"Comparisons queued: {added}. Already there: {len(rows) - added}.")
        if causes:
            messages.warning(request, f"Left out: {len(causes)}. {causes[0]}")
        return None

    def page_context(self, request: HttpRequest, row: Event) -> dict[str, Any]:
        remarks = json.loads(row.remarks or "{}").items()
        texts = {
            "Context": row.context,
            **{HEADINGS[name]: text if isinstance(text, str) else chat.to_json(text) for name, text in remarks},
            "Prompt": chat.transcript(json.loads(row.chat)) if row.chat else row.prompt,
            "Response": row.response,
        }
        facts = {
            **{"Thumb": self.thumb(row), "Categories": self.sorted_into(row), "Model": row.model, "Time": row.time},
            **{"Intensity": row.intensity, "Tags": ", ".join(json.loads(row.tags or "[]")), "Last tool": row.last_tool},
            **{"Id": row.external_id, "Decision": row.decision_id},
        }
        return {"facts": facts, "texts": texts, "can_queue": row.signal == Signal.DOWN and row.prompt_key}


class RivalForm(PageForm):
    response = text_area(
        8, strip=False, help_text="Annotators will compare it with the response that was thumbed down."
    )
    model = forms.CharField(required=False, max_length=LABEL_LENGTH, help_text="The model that wrote it.")


@project_page("thumbs/<int:pk>/rival/", name="feedback_rival", title="Give a rival response", under=Event)
def rival_page(request: HttpRequest, project: Project, pk: int) -> HttpResponseBase:
    event = get_object_or_404(Event, project=project, pk=pk)

    def queue(response: str, model: str) -> HttpResponse:
        row = comparisons.comparison_row(event, response, model)
        added = comparisons.queue_rows(project, [row], actor=request.user.get_username())
        messages.success(request, "The comparison is queued." if added else "That comparison is there already.")
        return redirect("admin:feedback_event_change", pk)

    form = RivalForm(request)
    form.headings = {"response": f"Another answer to “{shorten(event.prompt or event.gist, 200)}”"}
    return form_page(request, form, queue, button="Queue the comparison")


@admin.register(Choice)
class ChoiceAdmin(ReadOnlyProjectAdmin):
    empty_text = "Each answer of the choose route is logged here, with its probability."
    list_display = ("about", "category", "model", "chance", "method", "time")
    list_filter = ("method",)
    search_fields = ("task", "=decision_id", "=model", "=category")
    fields = readonly_fields = ("decision_id", "time", "task", "category", "model", "method", "candidates", "thumbs")

    chance = column("Probability", "probability", share_bar, ordering="probability")

    @admin.display(description="Task")
    def about(self, choice: Choice) -> str:
        return shorten(choice.task) or choice.decision_id

    def candidates(self, choice: Choice) -> str:
        ranked = sorted(choice.probabilities.items(), key=lambda entry: -entry[1])
        return format_html_join(
            "", "<div>{}</div>", [(bar(share, 1, f"{share:.1%} {name}"),) for name, share in ranked]
        )

    def thumbs(self, choice: Choice) -> str:
        return list_link(Event, "Events that name this decision", decision_id=choice.decision_id)


class CategoryForm(forms.ModelForm):  # type: ignore[type-arg]
    def clean_keywords(self) -> str:
        try:
            categories.check_keywords(self.cleaned_data["keywords"])
        except BadInput as error:
            raise forms.ValidationError("Not saved: %(cause)s.", params={"cause": error}) from None
        return str(self.cleaned_data["keywords"])


@admin.register(Category)
class CategoryAdmin(ProjectAdmin):
    empty_text = "Without categories, an event is in the one that it names, or uncategorized."
    form = CategoryForm
    list_display = ("name", "its_keywords", "its_tools")
    fields = ("project", "name", "keywords", "tools", "action")
    ordering = ("name",)

    @admin.display(description="Keywords")
    def its_keywords(self, category: Category) -> str:
        return shorten(", ".join(keywords.lines(category.keywords)), 90)

    @admin.display(description="Tools")
    def its_tools(self, category: Category) -> str:
        return shorten(", ".join(keywords.lines(category.tools)))

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if change and obj.name != form.initial["name"]:
            categories.rename_rule(obj.project, form.initial["name"], obj.name)
        categories.record_change(obj.project, request.user.get_username(), obj.name)

    def delete_model(self, request: HttpRequest, obj: Category) -> None:
        super().delete_model(request, obj)
        categories.record_change(obj.project, request.user.get_username(), obj.name)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Category]) -> None:
        for category in queryset:
            self.delete_model(request, category)
