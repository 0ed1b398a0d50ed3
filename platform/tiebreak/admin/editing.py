"""Forms that edit what is stored, and so may have gone stale while they were open."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict


class MergingForm(forms.BaseForm):
    """Saves only the fields that were edited, and asks before it replaces what somebody else has saved meanwhile.

    `initial` holds what is stored now. The page carries what it held when it was loaded, in hidden inputs.
    """

    def __getitem__(self, name: str) -> forms.BoundField:
        field = super().__getitem__(name)
        field.field.show_hidden_initial = not field.field.disabled and (self._knows_loaded or not self.is_bound)
        # After Back, a browser would put old values into a page that was loaded afresh, and they would pass for edits.
        field.field.widget.attrs["autocomplete"] = "off"
        return field

    @property
    def _knows_loaded(self) -> bool:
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
        stored = ", ".join(now) if isinstance(now, list) else field.initial
        self.add_error(field.name, f"While you were editing, this was changed to “{stored}”. Save again to replace it.")
        assert isinstance(self.data, QueryDict)
        self.data = self.data.copy()
        self.data.setlist(field.html_initial_name, now if isinstance(now, list) else [field.initial])


def _comparable(field: forms.Field, value: object) -> Any:
    try:
        value = field.to_python(value)
    except ValidationError:
        return value
    if isinstance(value, list):
        return sorted(value)
    # Browsers send a line break as two characters.
    return value.replace("\r\n", "\n") if isinstance(value, str) else value
