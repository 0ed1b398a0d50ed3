"""The admin's forms: a page whose answers go to one function, and edits that may have gone stale while open."""

import json
from collections.abc import Callable
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponseBase, QueryDict

from tiebreak.admin.pages import render_page
from tiebreak.errors import BadInput


class MergingForm(forms.BaseForm):
    """Saves only the fields that were edited, and asks before it replaces what somebody else has saved meanwhile.

    `initial` holds what is stored now. The page carries what it held when it was loaded, in hidden inputs.
    """

    def __getitem__(self, name: str) -> forms.BoundField:
        field = super().__getitem__(name)
        field.field.show_hidden_initial = not field.field.disabled and (self._has_loaded_values or not self.is_bound)
        # After Back, a browser would put old values into a page that was loaded afresh, and they would pass for edits.
        field.field.widget.attrs["autocomplete"] = "off"
        return field

    @property
    def _has_loaded_values(self) -> bool:
        return any(name.startswith("initial-") for name in self.data)

    def clean(self) -> dict[str, Any]:
        for field in self:
            if field.field.show_hidden_initial and field.name in self.cleaned_data:
                self._merge(field)
        return super().clean() or self.cleaned_data

    def _merge(self, field: forms.BoundField) -> None:
        loaded = field.field.hidden_widget().value_from_datadict(self.data, self.files, field.html_initial_name)
        then, sent, now = (_comparable(field.field, value) for value in (loaded, field.data, field.initial))
        if now in (then, sent):
            return
        if sent == then:
            self.cleaned_data[field.name] = field.field.to_python(field.initial)
            return
        shown = now if isinstance(now, list) else [now if isinstance(field.field, forms.JSONField) else field.initial]
        stored = ", ".join(map(str, shown))
        self.add_error(field.name, f"While you were editing, this was changed to “{stored}”. Save again to replace it.")
        assert isinstance(self.data, QueryDict)
        self.data = self.data.copy()
        self.data.setlist(field.html_initial_name, shown)


def _comparable(field: forms.Field, value: object) -> Any:
    try:
        value = field.to_python(value)
    except ValidationError:
        return value
    if isinstance(field, forms.JSONField):
        return json.dumps(value, sort_keys=True, ensure_ascii=False)
    return sorted(value) if isinstance(value, list) else _with_plain_newlines(value)


def _with_plain_newlines(value: Any) -> Any:
    # Browsers send a line break as two characters.
    return value.replace("\r\n", "\n") if isinstance(value, str) else value


class PageForm(forms.Form):
    # Where cards begin: the name of each one's first field, and its heading.
    headings: dict[str, str] = {}

    def __init__(self, request: HttpRequest, **options: Any) -> None:
        if request.method == "POST":
            options |= {"data": request.POST, "files": request.FILES}
        super().__init__(**options)

    def clean(self) -> dict[str, Any]:
        return {name: _with_plain_newlines(value) for name, value in (super().clean() or {}).items()}

    def cards(self) -> list[tuple[str, list[forms.BoundField]]]:
        cards: list[tuple[str, list[forms.BoundField]]] = []
        for field in self:
            if field.name in self.headings or not cards:
                cards.append((self.headings.get(field.name, ""), []))
            cards[-1][1].append(field)
        return cards


class EditForm(PageForm, MergingForm):
    """A page's form whose `initial` is what is stored."""


def text_area(rows: int, **options: Any) -> forms.CharField:
    return forms.CharField(widget=forms.Textarea({"rows": rows, "dir": "auto"}), **options)


def reason_field() -> forms.CharField:
    return forms.CharField(required=False, max_length=5000, help_text="It goes to the audit log.")


class ReasonForm(PageForm):
    reason = reason_field()


def form_page(
    request: HttpRequest, form: PageForm, submit: Callable[..., HttpResponseBase], *, button: str, **context: Any
) -> HttpResponseBase:
    """Show `form`, or call `submit` with its answers as keywords. A `BadInput` is shown beside its field.

    The `context` may name another `template`.
    """
    if form.is_valid():
        try:
            return submit(**form.cleaned_data)
        except BadInput as error:
            form.add_error(error.field if error.field in form.fields else None, str(error))
    return render_page(
        request, context.get("template", "admin/form_page.html"), {"form": form, "button": button, **context}
    )
