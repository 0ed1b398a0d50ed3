"""Pieces of HTML for the admin, which all escape their input, and the template filter `for_page`."""

import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from django import template
from django.contrib import admin
from django.db.models import Model
from django.template.defaultfilters import stringfilter
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.safestring import SafeString

from tiebreak.text import shorten

register = template.Library()
# A value is quoted as for a shell, or ends at white space or at punctuation that ends a clause.
VALUE = r"('.*?'|\S*?)(?=[.,;]?(?:\s|$))"
CONTROLS = {
    rf"--map (\w+)={VALUE} --map (\w+)={VALUE}": r"\1 = \2 and \3 = \4 under “Columns”",
    r"--map (\w+)=(?=[.,;]?(?:\s|$))": r"\1 = “No column” under “Columns”",
    rf"--map (\w+)={VALUE}": r"\1 = \2 under “Columns”",
    r"(?<=”) --(winners|scale)": r" and --\1",
    r"--scale(?= must)": "“Scale”",
    rf"--scale {VALUE}": r"“Scale” set to \1",
    r"--vouch (\w+)": r"“\1” under “Vouch for”",
    r"--winners(?= must)": "“Winners”",
    rf"--winners {VALUE}": r"“Winners” set to \1",
    "--identical same": "“The same votes” under “Identical votes”",
    "--identical new": "“New votes” under “Identical votes”",
    "--identical": "“Identical votes”",
    "--annotator-kind": "“Votes by”",
    "--annotator NAME": "under “Annotator”",
    "--dates dmy or mdy": "“Dates”",
    "--skip-bad": "“Skip bad rows”",
    r"without --kind \w+": "as the kind “comparisons”",
    r"with --kind (\w+)": r"as the kind “\1”",
    "--drop-empty-rejected": "“Drop empty rejected responses”",
    "give --with-judges": "choose “With judges”",
    "give --retry": "choose “Ask again”",
    "--people-only": "“People only”",
    "--fresh-split": "“Fresh split”",
    "--min-weight": "“Least weight”",
    r"\(--plain\)": "(“Count every vote alike”)",
    r" \(for rank, --min-seconds\)": "",
}


def badge(text: object, tone: str = "plain") -> SafeString:
    """Return a coloured label. The tones are plain, accent, good, warn and bad, and a and b for the two sides."""
    return format_html('<span class="tb-badge tb-{}">{}</span>', tone, text)


def bar(part: float, whole: float, label: str = "") -> SafeString:
    """Return a progress bar, labelled "PART of WHOLE" by default."""
    label = label or f"{part:,} of {whole:,}"
    percent = min(100, round(100 * part / whole)) if whole else 100
    return format_html(
        '<span class="tb-meter"><span class="tb-bar"><i style="width:{}%"></i></span>{}</span>', percent, label
    )


def share_bar(share: float) -> SafeString:
    return bar(share, 1, f"{share:.0%}")


def two_lines(title: object, note: object) -> SafeString:
    """Return a title over a note, each cut to one line."""
    return format_html('<span class="tb-snippet"><b dir="auto">{}</b><span>{}</span></span>', title, note)


def wrapped(text: str) -> SafeString:
    return format_html('<span style="white-space: normal">{}</span>', text)


def column(label: str, path: str, show: Callable[[Any], object] = str, ordering: str | None = None) -> Any:
    """Return a method for `list_display` that shows the attribute at a dotted `path` of each row."""
    read = attrgetter(path)
    return admin.display(description=label, ordering=ordering)(lambda _, row: show(read(row)))


def text_column(label: str, path: str, length: int = 60) -> Any:
    return column(label, path, lambda text: shorten(text, length))


def link(row: Model, text: object = None) -> SafeString:
    url = reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])
    return format_html('<a class="tb-link" href="{}">{}</a>', url, row if text is None else text)


def list_url(model: type[Model], **filters: object) -> str:
    url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
    return f"{url}?{urlencode({name: str(value) for name, value in filters.items()})}" if filters else url


def list_link(model: type[Model], text: object, **filters: object) -> SafeString:
    return format_html('<a class="tb-link" href="{}">{}</a>', list_url(model, **filters), text)


@register.filter(is_safe=True)
@stringfilter
def for_page(text: str) -> str:
    """Rewrite a message that names a command's flags so that it names the admin's controls."""
    for flag, control in CONTROLS.items() if "--" in text else ():
        text = re.sub(flag, control, text)
    return text
