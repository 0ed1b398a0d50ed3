"""Pieces of HTML for lists and detail pages. All of them escape what they are given."""

from django.db.models import Model
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.safestring import SafeString


def badge(text: object, tone: str = "plain") -> SafeString:
    """The tones are plain, accent, good, warn and bad, and a and b for the two sides."""
    return format_html('<span class="tb-badge tb-{}">{}</span>', tone, text)


def bar(part: float, whole: float, label: object) -> SafeString:
    percent = min(100, round(100 * part / whole)) if whole else 100
    return format_html(
        '<span class="tb-meter"><span class="tb-bar"><i style="width:{}%"></i></span>{}</span>', percent, label
    )


def link(row: Model, text: object = None) -> SafeString:
    url = reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])
    return format_html('<a class="tb-link" href="{}">{}</a>', url, row if text is None else text)


def list_url(model: type[Model], **filters: object) -> str:
    url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
    return f"{url}?{urlencode({name: str(value) for name, value in filters.items()})}" if filters else url


def list_link(model: type[Model], text: object, **filters: object) -> SafeString:
    return format_html('<a class="tb-link" href="{}">{}</a>', list_url(model, **filters), text)
