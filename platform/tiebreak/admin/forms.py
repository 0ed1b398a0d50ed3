"""A page with one form, whose answers go to one function."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponseBase

from tiebreak.admin.editing import MergingForm
from tiebreak.admin.pages import render_page
from tiebreak.errors import BadInput


class PageForm(forms.Form):
    # Where cards begin: the name of each one's first field, and its heading.
    headings: dict[str, str] = {}

    def __init__(self, request: HttpRequest, **options: Any) -> None:
        if request.method == "POST":
            options |= {"data": request.POST, "files": request.FILES}
        super().__init__(**options)

    def clean(self) -> dict[str, Any]:
        # Browsers send a line break as two characters.
        answers = (super().clean() or {}).items()
        return {name: value.replace("\r\n", "\n") if isinstance(value, str) else value for name, value in answers}

    def cards(self) -> list[tuple[str, list[forms.BoundField]]]:
        cards: list[tuple[str, list[forms.BoundField]]] = []
        for field in self:
            if field.name in self.headings or not cards:
                cards.append((self.headings.get(field.name, ""), []))
            cards[-1][1].append(field)
        return cards


class EditForm(PageForm, MergingForm):
    """A page's form whose `initial` is what is stored."""


def form_page(
    request: HttpRequest, form: PageForm, submit: Callable[..., HttpResponseBase], *, button: str, **context: Any
) -> HttpResponseBase:
    """Calls `submit` with the answers as keywords. What it refuses is shown beside the field, with nothing lost."""
    if form.is_valid():
        try:
            return submit(**form.cleaned_data)
        except BadInput as error:
            form.add_error(error.field if error.field in form.fields else None, str(error))
    return render_page(request, "admin/form_page.html", {"form": form, "button": button, **context})
