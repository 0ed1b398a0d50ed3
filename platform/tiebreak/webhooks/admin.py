"""Webhooks and their delivery log. A secret is in the answer to the form that made it, and nowhere else."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import URLPattern, path

from tiebreak.admin import sidebar
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.display import badge, link, list_url, text_column
from tiebreak.admin.forms import EditForm, form_page
from tiebreak.admin.pages import project_page, secret_page, showing_refusal
from tiebreak.admin.sidebar import Feature, Section
from tiebreak.encryption import UnreadableSecret, is_readable
from tiebreak.projects.models import Project
from tiebreak.webhooks import subscriptions
from tiebreak.webhooks.models import Delivery, DeliveryStatus, Event, Webhook

RECENT = 10
# The audit log's actions that switch a webhook. Only an automatic one has a reason.
SWITCHES = ("changed webhook", "disabled webhook")
TONES: dict[str, str] = {DeliveryStatus.DELIVERED: "good", DeliveryStatus.FAILED: "bad"}

FEATURE = Feature(
    "webhooks",
    "Tell another system when the study finishes, an annotator is flagged or a new model serves.",
    used_by=[Webhook.objects.all()],
)
sidebar.add("Webhooks", "webhook", Section.MANAGE, 30, tabs=[Webhook, Delivery], feature=FEATURE)


class WebhookForm(EditForm):
    url = forms.CharField(label="URL", help_text="Each event is posted here as signed JSON.")
    events = forms.MultipleChoiceField(choices=Event.choices, initial=Event.values, widget=forms.CheckboxSelectMultiple)


@project_page("webhook/", name="webhook", title="New webhook", under=Webhook)
def webhook_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def add(url: str, events: list[str]) -> HttpResponseBase:
        return _show_secret(request, subscriptions.add_webhook(project, url, events, actor=request.user.get_username()))

    return form_page(request, WebhookForm(request), add, button="Add webhook")


def _show_secret(request: HttpRequest, webhook: Webhook) -> HttpResponseBase:
    advice = "The receiver checks each delivery's signature with this secret."
    if webhook.encrypted_previous_secret:
        advice += " The old one also signs for the next 24 hours."
    return secret_page(request, webhook, webhook.secret, advice, {"rotated": webhook.rotated}, title=str(webhook))


def _queue_and_show(request: HttpRequest, send: Callable[[Any], Delivery], row: Webhook | Delivery) -> HttpResponseBase:
    with showing_refusal(request):
        return redirect("admin:webhooks_delivery_change", send(row).pk)
    return redirect(f"admin:webhooks_{row._meta.model_name}_change", row.pk)


def _notices(webhook: Webhook) -> Iterator[str]:
    if not is_readable(webhook.encrypted_secret):
        yield (
            "Its secret was encrypted under a key that this server does not have. "
            "Ask whoever runs the server to add that key, or rotate the secret and give the receiver the new one."
        )
    last = webhook.project.audit_entries.filter(subject=str(webhook), action__in=SWITCHES).order_by("pk").last()
    if not webhook.is_active and last and last.reason:
        yield last.reason


def _status_badge(delivery: Delivery) -> str:
    if delivery.status == DeliveryStatus.PENDING and delivery.attempts:
        return badge("Retrying", "warn")
    return badge(delivery.get_status_display(), TONES.get(delivery.status, "plain"))


@admin.register(Webhook)
class WebhookAdmin(ReadOnlyProjectAdmin):
    add_page, add_label = "webhook", "New webhook"
    empty_text = "A webhook tells another system when the study finishes, an annotator is flagged or a model swaps."
    change_form_template = "admin/webhooks/webhook.html"
    list_display = ("address", "sends", "status", "created")
    buttons = ("test", "rotate", "switch", "remove")

    address = text_column("URL", "url")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Webhook]:
        webhooks: Any = super().get_queryset(request)
        return webhooks.with_last_error()  # type: ignore[no-any-return]

    def sends(self, webhook: Webhook) -> str:
        return ", ".join(Event(event).label for event in webhook.events)

    def status(self, webhook: Webhook) -> str:
        if not is_readable(webhook.encrypted_secret):
            return badge("Cannot sign", "bad")
        if not webhook.is_active:
            return badge("Off")
        if (error := vars(webhook)["last_error"]) is None:
            return badge("Not tried yet")
        return badge("Failing", "bad") if error else badge("Works", "good")

    def page_context(self, request: HttpRequest, row: Webhook) -> dict[str, Any]:
        return {
            "state": self.status(row),
            "notices": _notices(row),
            "facts": {"Sends": self.sends(row), "Added": row.created, "Secret rotated": row.rotated},
            "deliveries": [(link(one), _status_badge(one), one) for one in row.deliveries.order_by("-pk")[:RECENT]],
            "log": list_url(Delivery, webhook__id__exact=row.pk),
        }

    def get_urls(self) -> list[URLPattern]:
        edit = path("<int:pk>/edit/", self.admin_site.admin_view(self.edit_view), name="webhooks_webhook_edit")
        return [edit, *super().get_urls()]

    def edit_view(self, request: HttpRequest, pk: int) -> HttpResponseBase:
        webhook = self.row_or_404(request, pk)

        def save(url: str, events: list[str]) -> HttpResponseBase:
            subscriptions.change_webhook(webhook, url=url, events=events, actor=request.user.get_username())
            return redirect("admin:webhooks_webhook_change", pk)

        form = WebhookForm(request, initial={"url": webhook.url, "events": webhook.events})
        return form_page(request, form, save, button="Save", title=str(webhook))

    def test_view(self, request: HttpRequest, webhook: Webhook) -> HttpResponseBase:
        return _queue_and_show(request, subscriptions.send_test, webhook)

    def rotate_view(self, request: HttpRequest, webhook: Webhook) -> HttpResponseBase:
        subscriptions.rotate_secret(webhook, actor=request.user.get_username())
        return _show_secret(request, webhook)

    def switch_view(self, request: HttpRequest, webhook: Webhook) -> HttpResponseBase:
        try:
            subscriptions.change_webhook(webhook, is_active="on" in request.POST, actor=request.user.get_username())
        except UnreadableSecret:
            messages.error(request, "It stays off, since it cannot sign.")
        return redirect("admin:webhooks_webhook_change", webhook.pk)

    def remove_view(self, request: HttpRequest, webhook: Webhook) -> HttpResponseBase:
        subscriptions.remove_webhook(webhook, actor=request.user.get_username())
        messages.success(request, "The webhook is removed.")
        return redirect(list_url(Webhook))


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyProjectAdmin):
    project_path = "webhook__project"
    empty_text = "Each event that is sent to a webhook is listed here for 30 days."
    change_form_template = "admin/webhooks/delivery.html"
    list_display = ("__str__", "event", "webhook", "state", "attempts", "error", "created")
    list_filter = ("status", "event", "webhook")
    list_select_related = ("webhook",)
    search_fields = ("message_id",)
    buttons = ("retry",)

    @admin.display(description="status", ordering="status")
    def state(self, delivery: Delivery) -> str:
        return _status_badge(delivery)

    def page_context(self, request: HttpRequest, row: Delivery) -> dict[str, Any]:
        facts = {
            "Webhook": link(row.webhook),
            "Attempts": row.attempts,
            "Answer": row.response_status,
            "Last attempt": row.last_attempt,
            "Next attempt": row.next_attempt,
        }
        return {
            "state": _status_badge(row),
            "facts": facts,
            "payload": json.dumps(row.payload, indent=2, sort_keys=True, ensure_ascii=False),
            "sending": Delivery.objects.due().filter(pk=row.pk).exists(),
        }

    def retry_view(self, request: HttpRequest, delivery: Delivery) -> HttpResponseBase:
        return _queue_and_show(request, subscriptions.retry_delivery, delivery)
