"""An export's options, declared once for the command, the admin and the API."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from django import forms
from django.db.models import Q

from annotations import ledger
from annotations.criteria import CRITERION_HELP, asked_for
from annotations.exports.formats import FORMATS
from annotations.exports.selection import Selection
from annotations.slices import WHERE_HELP, parse_where
from annotations.votes import Quality, choices
from tiebreak import values
from tiebreak.errors import BadInput, unknown_name
from tiebreak.files.writers import CONTAINERS
from tiebreak.text import shorten, storable

YES_OR_NO = dict.fromkeys(("true", "1", "yes", "on", ""), True) | dict.fromkeys(("false", "0", "no", "off"), False)
REPEATABLE = ("quality", "where")


@dataclass(frozen=True)
class ExportOptions:
    format: str
    container: str
    card: bool
    selection: Selection
    with_ids: bool = False
    dry_run: bool = False

    @property
    def scope(self) -> Q:
        """Match the judgments that the export is about: answers to its criterion, rankings, or all."""
        answering = ledger.answers(self.selection.criterion) if self.selection.criterion else Q()
        return answering & ~Q(ranking="") if self.format == "rankings" else answering


class PeriodField(forms.Field):
    """One end of a period: a time, or a day, which stands for the time `day_at` on it."""

    widget = forms.DateInput(attrs={"type": "date"})

    def __init__(self, *, day_at: time, **options: Any) -> None:
        super().__init__(required=False, **options)
        self.day_at = day_at

    def to_python(self, value: Any) -> datetime | None:
        try:
            value = datetime.combine(date.fromisoformat(value), self.day_at).isoformat()
        except (TypeError, ValueError):
            value = value or None
        try:
            return values.moment({"It": value}, "It")
        except BadInput as error:
            raise forms.ValidationError(str(error)) from None


class ChoicesField(forms.MultipleChoiceField):
    """Several choices, given by repeating the option or with commas."""

    widget = forms.CheckboxSelectMultiple

    def to_python(self, value: Any) -> list[str]:
        return [part.strip() for given in super().to_python(value) or () for part in given.split(",") if part]


class RepeatedField(forms.Field):
    """Any texts, given by repeating the option."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[str]:
        return [storable(one).strip() for one in value or ()]


class YesNoField(forms.BooleanField):
    """Yes or no. Django's own checkbox takes any word but "false" for yes, even "0" and "no"."""

    class Box(forms.CheckboxInput):
        def value_from_datadict(self, data: Mapping[str, Any], files: Any, name: str) -> Any:
            word = str(data.get(name, False)).lower()
            return YES_OR_NO.get(word, word)

    widget = Box

    def to_python(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise forms.ValidationError("Give true or false.")
        return value


def _fraction(label: str, text: str, high: float = 1) -> forms.FloatField:
    return forms.FloatField(label=label, help_text=text, min_value=0, max_value=high, required=False)


class ExportForm(forms.Form):
    format = forms.ChoiceField(
        choices=lambda: [(name, f"{name}: {each.description}") for name, each in FORMATS.items()],
    )
    container = forms.ChoiceField(
        label="File type", choices=[(name, each.title) for name, each in CONTAINERS.items()], required=False
    )
    criterion = forms.CharField(help_text=CRITERION_HELP, required=False)
    card = YesNoField(
        label="Dataset card",
        help_text="Add a page of counts, filters, agreement, labellers and hashes.",
        required=False,
    )
    with_ids = YesNoField(
        label="Comparison ids", help_text="Add comparison_id, which leads back to each row's votes.", required=False
    )
    dry_run = YesNoField(
        label="Only count", help_text="Say what the export would hold, and write nothing.", required=False
    )
    quality = ChoicesField(
        label="Classes", help_text="Only votes of these quality classes.", choices=choices(Quality), required=False
    )
    min_confidence = _fraction("Least confidence", "As the voter gave it, from 0 to 1.")
    min_weight = _fraction("Least weight", "A vote's trust, from 0 to 1. By default 0.5 for formats of trusted votes.")
    min_margin = _fraction("Least margin", "From 0 to 3: a pair's margin, or the strength of a listed vote.", 3)
    min_probability = _fraction("Least probability", "That a pair's chosen response is truly the better, from 0 to 1.")
    category = forms.CharField(help_text="Only votes in this category.", required=False)
    since = PeriodField(day_at=time.min, help_text="Only votes cast on or after this day, in UTC.")
    until = PeriodField(day_at=time.max, help_text="Only votes cast on or before this day.")
    include_excluded = YesNoField(help_text="Add excluded annotators' votes to judgments.", required=False)
    people_only = YesNoField(help_text="Leave out the model-labelled pairs that judges settled.", required=False)
    drop_empty_rejected = YesNoField(
        label="Drop empty rejected responses",
        help_text="Leave out the rows whose rejected response is empty. An empty chosen one always goes.",
        required=False,
    )
    drop_response_images = YesNoField(
        label="Drop pictures in responses",
        help_text="Leave out the rows with a picture in a response or a tool's result, which TRL cannot train on.",
        required=False,
    )
    where = RepeatedField(label="Slices", help_text=WHERE_HELP, required=False)
    by = forms.CharField(help_text="Write one file for each value of this field.", required=False)
    sample = forms.IntegerField(help_text="Take this many rows at random.", min_value=1, required=False)
    stratify = YesNoField(help_text="Sample equally from each strength of preference.", required=False)
    test_share = _fraction("Test share", "Hold out whole prompts with this share of the rows, such as 0.1.")
    split = forms.ChoiceField(
        help_text="Write only this side of the split.",
        choices=[("", "Both"), ("train", "Train"), ("test", "Test")],
        required=False,
    )
    seed = forms.IntegerField(help_text="For the sample and the split. The default is 0.", min_value=0, required=False)
    fresh_split = YesNoField(
        help_text="Use a second split, in which no prompt keeps the side that release 0.1.0 gave it.", required=False
    )


def make_options(
    *, format: str, container: str, card: bool, with_ids: bool, dry_run: bool, seed: int | None, **chosen: Any
) -> ExportOptions:
    """Turn a valid `ExportForm`'s answers into options, and refuse those that would do nothing together."""
    selection = Selection(seed=seed or 0, criterion=asked_for(chosen.pop("criterion", "")), **chosen)
    parse_where(selection.where)
    if selection.include_excluded and format != "judgments":
        raise BadInput(
            f"The format {format} never draws on excluded annotators; judgments can.", field="include_excluded"
        )
    if selection.min_probability and FORMATS[format].lists_votes:
        raise BadInput(f"The format {format} lists votes, and only a pair has a probability.", field="min_probability")
    if selection.people_only and FORMATS[format].lists_votes:
        raise BadInput(f"The format {format} lists votes, and only a pair is settled by judges.", field="people_only")
    if selection.drop_empty_rejected and (FORMATS[format].lists_votes or format == "sft"):
        raise BadInput(f"The format {format} has no rejected responses.", field="drop_empty_rejected")
    if selection.drop_response_images and FORMATS[format].lists_votes:
        raise BadInput(f"The format {format} lists votes, with all their pictures.", field="drop_response_images")
    if selection.stratify and selection.sample is None:
        raise BadInput("A stratified sample needs a size.", field="sample")
    if selection.test_share in (0, 1) or ((selection.split or selection.fresh_split) and selection.test_share is None):
        raise BadInput("A split needs a test share above 0 and below 1.", field="test_share")
    if selection.since and selection.until and selection.since > selection.until:
        raise BadInput("The period ends before it starts.", field="until")
    return ExportOptions(format, container or "jsonl", card, selection, with_ids, dry_run)


def read_options(given: Mapping[str, Any]) -> ExportOptions:
    """Read options from a query or from flags, and raise `BadInput` for the first that is wrong."""
    form = ExportForm(given)
    for name, errors in form.errors.as_data().items():
        if errors[0].code == "invalid_choice":
            known = (value for value, _ in form[name].field.widget.choices if value)
            raise unknown_name(name, (errors[0].params or {})["value"], known, field=name)
        raise BadInput(shorten(errors[0].messages[0], 300), field=name)
    return make_options(**form.cleaned_data)
