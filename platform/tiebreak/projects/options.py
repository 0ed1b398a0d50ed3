"""Project settings. Each app declares its own as a frozen dataclass and registers it.

One declaration gives the typed value, its validation, and its place in the admin, the API and `project --set`.
"""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar

from django import forms
from django.core.exceptions import ValidationError

from tiebreak.apps import app_position
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project
from tiebreak.text import shorten, storable

T = TypeVar("T")
G = TypeVar("G", bound="type[Options]")
TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}

groups: list["type[Options]"] = []


def option(default: T, help: str, *, low: float = 0, high: float = 10**9, choices: Sequence[str] = ()) -> T:
    """Declare a setting. Its type is that of `default`: bool, int, float or str."""
    return dataclasses.field(default=default, metadata={"help": help, "low": low, "high": high, "choices": choices})


def list_option(help: str, clean: Callable[[list[Any]], list[Any]]) -> Sequence[Any]:
    """Declare a setting that is a JSON list, and is empty by default. `clean` returns it as it is stored."""
    return dataclasses.field(default=(), metadata={"help": help, "choices": (), "clean": clean})


@dataclasses.dataclass(frozen=True)
class Options:
    title: ClassVar[str]

    @classmethod
    def of(cls, project: Project) -> Self:
        return cls.from_values(project.settings)

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{field.name: values[field.name] for field in dataclasses.fields(cls) if field.name in values})

    def check(self) -> None:
        """Raise `BadInput` where values that are each valid do not fit together."""


def register(group: G) -> G:
    groups.append(group)
    groups.sort(key=lambda one: app_position(one.__module__))
    return group


def declared() -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for group in groups for field in dataclasses.fields(group)}


def current(project: Project) -> dict[str, Any]:
    defaults: dict[str, Any] = {
        name: [] if field.default == () else field.default for name, field in declared().items()
    }
    return {name: project.settings.get(name, default) for name, default in defaults.items()}


class ListField(forms.JSONField):
    def to_python(self, value: Any) -> Any:
        return super().to_python(value) or []


def form_field(field: dataclasses.Field[Any]) -> forms.Field:
    facts = field.metadata
    shared: dict[str, Any] = {"help_text": facts["help"], "initial": field.default}
    if isinstance(field.default, bool):
        return forms.BooleanField(required=False, **shared)
    if field.default == ():
        return ListField(required=False, widget=forms.Textarea({"rows": 4}), **shared)
    if facts["choices"]:
        return forms.ChoiceField(choices=[(choice, choice) for choice in facts["choices"]], **shared)
    if isinstance(field.default, str):
        return forms.CharField(required=False, max_length=20_000, **shared)
    number = forms.IntegerField if isinstance(field.default, int) else forms.FloatField
    return number(min_value=facts["low"], max_value=facts["high"], **shared)


def clean(stored: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the stored settings with `changes` validated and applied. A change may be text or a JSON value."""
    values = {**stored, **{name: _clean_one(name, value) for name, value in changes.items()}}
    for group in groups:
        group.from_values(values).check()
    return values


def _clean_one(name: str, value: Any) -> Any:
    fields = declared()
    if name not in fields:
        raise BadInput(f"There is no setting {shorten(name)!r}. The settings are: {', '.join(sorted(fields))}.")
    field, text = fields[name], storable(str(value))
    if field.default == ():
        return field.metadata["clean"](_as_list(name, value))
    try:
        if value is None or isinstance(value, list | dict):
            raise ValidationError("Give a single value.")
        if not isinstance(field.default, bool):
            return form_field(field).clean(text)
        if text.lower() not in TRUTH:
            raise ValidationError("Give true or false.")
        return TRUTH[text.lower()]
    except ValidationError as error:
        choices = field.metadata["choices"]
        cause = f"Choose one of {', '.join(choices)}." if choices else " ".join(error.messages)
        raise BadInput(f"{name}={shorten(value)}: {cause}", field=name) from None


def _as_list(name: str, value: Any) -> list[Any]:
    try:
        listed = json.loads(value.strip() or "[]") if isinstance(value, str) else [] if value is None else value
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{name} is not valid JSON: {error}.", field=name) from None
    if not isinstance(listed, list):
        raise BadInput(f"{name}={shorten(value)}: Give a JSON list.", field=name)
    return listed
