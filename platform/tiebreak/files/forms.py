"""The forms of an import: the file, how to read it, and taking it back."""

from collections.abc import Mapping, Sequence
from typing import Any

from django import forms
from django.http import HttpRequest

from tiebreak.admin.corrections import reason_field
from tiebreak.admin.forms import PageForm
from tiebreak.files.kinds import DEFAULT_KIND, NEW, SAME, importer_for, importers
from tiebreak.files.options import (
    DATES_HELP,
    IDENTICAL_HELP,
    KEEP_RETRIES_HELP,
    MAX_ROWS_HELP,
    PLAIN_OPTIONS,
    WINNERS_HELP,
    ImportOptions,
)
from tiebreak.files.previewing import Preview
from tiebreak.files.verdict_options import SCALE_HELP, VOUCH_HELP, VOUCHES
from tiebreak.text import shorten

# A select's value for a column starts with this; alone, it says that no column holds the field.
COLUMN = "="
MAX_CHOICES = 200
# An option is offered only for kinds that have this field.
NEEDED_FIELDS = {
    "annotator": "annotator",
    "annotator_kind": "annotator_kind",
    "winners": "winner",
    "scale": "winner",
    "vouch": "winner",
    "identical": "time",
    "keep_retries": "feature_id",
}


def identical_field() -> forms.ChoiceField:
    answers = [("", "Ask me if there are any"), (SAME, "The same votes: count them once"), (NEW, "New votes: add them")]
    return forms.ChoiceField(label="Identical votes", required=False, choices=answers, help_text=IDENTICAL_HELP)


class UploadForm(PageForm):
    file = forms.FileField(
        help_text="JSON Lines, JSON, CSV, TSV, Excel, Parquet or Arrow, gzipped or not. You see a preview first."
    )
    kind = forms.ChoiceField(choices=lambda: [(kind, kind.capitalize()) for kind in importers], initial=DEFAULT_KIND)


class RetractForm(PageForm):
    reason = reason_field()


class RestoreForm(RetractForm):
    field_order = ["identical"]
    identical = identical_field()


class ReviewForm(PageForm):
    annotator_kind = forms.ChoiceField(
        label="Votes by",
        required=False,
        choices=[("", "People"), ("model", "A judge model (model-labelled)")],
        help_text="A judge model's votes stay out of results unless the setting count_model_votes is on.",
    )
    annotator = forms.CharField(required=False, max_length=200, help_text="Who cast the votes that name nobody.")
    winners = forms.CharField(required=False, max_length=1000, help_text=WINNERS_HELP)
    scale = forms.CharField(required=False, max_length=200, help_text=SCALE_HELP)
    vouch = forms.ChoiceField(
        label="Vouch for",
        required=False,
        choices=[("", "nothing"), *((one, one) for one in VOUCHES)],
        help_text=VOUCH_HELP,
    )
    dates = forms.ChoiceField(
        required=False, choices=[("", "Detect"), ("dmy", "Day first"), ("mdy", "Month first")], help_text=DATES_HELP
    )
    mapping = forms.CharField(
        label="Nested fields",
        required=False,
        widget=forms.Textarea({"rows": 2, "placeholder": "response_a=answers.0.text"}),
        help_text="For what the lists above cannot reach: one FIELD=PATH a line.",
    )
    max_rows = forms.IntegerField(label="Row limit", required=False, min_value=1, help_text=MAX_ROWS_HELP)
    keep_retries = forms.BooleanField(required=False, help_text=KEEP_RETRIES_HELP)
    identical = identical_field()
    skip_bad = forms.BooleanField(
        label="Skip bad rows",
        required=False,
        help_text="Import the rest, and offer the bad ones as a file. Otherwise one bad row stops the whole import.",
    )
    dry_run = forms.BooleanField(label="Only check the file", required=False, help_text="Nothing is added.")

    def __init__(self, request: HttpRequest, kind: str, earlier: Mapping[str, Any] | None = None) -> None:
        """`earlier` holds the options of an import, with which the form then opens."""
        answers = None
        if earlier is not None:
            answers = {name: earlier.get(name) for name in PLAIN_OPTIONS}
            answers |= {f"map_{name}": COLUMN + column for name, column in earlier["mapping"].items()}
        super().__init__(request, data=answers)
        self.kind, self.importer, self.detected = kind, importer_for(kind), dict[str, str]()
        for name, needed in NEEDED_FIELDS.items():
            if needed not in self.importer.fields:
                del self.fields[name]
        for name in self.importer.fields:
            self.fields[f"map_{name}"] = forms.CharField(label=name, required=False, strip=False, widget=forms.Select)

    def clean_mapping(self) -> dict[str, str]:
        mapping = {}
        for number, line in enumerate(self.cleaned_data["mapping"].splitlines(), 1):
            field, equals, column = (part.strip() for part in line.partition("="))
            if field and equals:
                mapping[field] = column
            elif line.strip():
                raise forms.ValidationError(f"Line {number}: {shorten(line)!r} is not FIELD=PATH.")
        return mapping

    def options(self) -> ImportOptions:
        """From those answers that are valid."""
        self.is_valid()
        given: dict[str, Any] = getattr(self, "cleaned_data", {})
        chosen = {name: given.get(f"map_{name}") for name in self.importer.fields}
        mapping = {name: value.removeprefix(COLUMN) for name, value in chosen.items() if value}
        plain = {name: given[name] for name in PLAIN_OPTIONS if name in given}
        return ImportOptions(self.kind, mapping | given.get("mapping", {}), **plain)

    def offer(self, preview: Preview) -> None:
        """Fill the lists with the file's columns."""
        mapped = self.options().mapping
        self.detected = {name: column for name, column in preview.columns.items() if name not in mapped}
        columns = [(COLUMN + name, shorten(name, 40)) for name in preview.names[:MAX_CHOICES]]
        for name in self.importer.fields:
            found = f"{shorten(self.detected[name], 40)} (detected)" if name in self.detected else "Automatic"
            self.fields[f"map_{name}"].widget.choices = [("", found), (COLUMN, "No column"), *columns]
            if (path := mapped.get(name)) and path not in preview.names[:MAX_CHOICES]:
                self.fields[f"map_{name}"].widget.choices += [(COLUMN + path, shorten(path, 40))]

    def settings(self) -> list[forms.BoundField]:
        return [field for field in self if not field.name.startswith("map_")]

    def main_columns(self) -> list[forms.BoundField]:
        return [self[f"map_{name}"] for name in self._main()]

    def other_columns(self) -> list[forms.BoundField]:
        return [self[f"map_{name}"] for name in self.importer.fields if name not in self._main()]

    def _main(self) -> Sequence[str]:
        used = {*self.detected, *self.options().mapping, *self.importer.essential}
        return [name for name in self.importer.fields if name in used]
