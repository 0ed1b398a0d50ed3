"""Adding, changing, testing and removing endpoints. The admin, the API and the command all come here."""

import asyncio
import json
import time
from collections.abc import Mapping, Sequence
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.core.exceptions import ValidationError
from django.db import transaction

from tiebreak import chat, values
from tiebreak.encryption import encrypt
from tiebreak.endpoints.models import MAX_PRICE, NAME_LENGTH, Endpoint, Outcome, Price
from tiebreak.endpoints.replies import Reply
from tiebreak.errors import BadInput, Conflict, unknown_name
from tiebreak.http import check_url
from tiebreak.projects import audit, text_places
from tiebreak.projects.models import Project
from tiebreak.text import shorten, storable, storable_values

MAX_ENDPOINTS = 100
MAX_PARAMETERS_LENGTH = 20_000
# We set these ourselves, or could not read or price what they would bring.
RESERVED = ("model", "messages", "tools", "stream", "stream_options", "n", "best_of", *Endpoint.LimitName.values)
PRICE_COLUMNS = {"price_in": "input", "price_out": "output", "price_cached": "cached"}
TEST_PROMPT, TEST_SECONDS, TEST_TOKENS = "Reply with the word OK.", 30.0, 256


def _price(label: str, text: str) -> forms.FloatField:
    return forms.FloatField(label=label, help_text=text, min_value=0, max_value=MAX_PRICE, required=False)


class EndpointForm(forms.Form):
    """An endpoint's settings, declared once for the command, the admin and the API."""

    name = forms.CharField(max_length=NAME_LENGTH, help_text="The model's name in this project, such as new.")
    url = forms.CharField(label="URL", help_text="The server's base URL, which usually ends in /v1.")
    model = forms.CharField(max_length=NAME_LENGTH, help_text="What the server calls the model.")
    key = forms.CharField(
        required=False,
        max_length=4000,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="It is encrypted, and never shown again. A stored key stays unless the server changes.",
    )
    system_prompt = forms.CharField(
        required=False,
        max_length=100_000,
        widget=forms.Textarea({"rows": 4, "dir": "auto"}),
        help_text="It comes before each prompt. Annotators do not see it.",
    )
    parameters = forms.JSONField(
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text='Sampling settings, such as {"temperature": 0.7}. No others are sent.',
    )
    max_tokens = forms.IntegerField(
        label="Output limit", required=False, min_value=1, max_value=10**7, help_text="The most tokens in an answer."
    )
    limit_name = forms.ChoiceField(
        label="Name of the limit",
        choices=Endpoint.LimitName.choices,
        initial=Endpoint.LimitName.MAX_TOKENS,
        help_text="What the server calls the output limit.",
    )
    concurrency = forms.IntegerField(min_value=1, max_value=256, initial=4, help_text="The most calls at once.")
    timeout = forms.FloatField(min_value=0.1, max_value=7200, initial=600, help_text="The most seconds for a call.")
    context_tokens = forms.IntegerField(
        label="Context size",
        required=False,
        min_value=1,
        max_value=10**9,
        help_text="The most tokens in a prompt and its answer. The proxy routes longer requests elsewhere.",
    )
    takes_tools = forms.BooleanField(
        required=False, initial=True, help_text="Whether the proxy may route requests with tools to it."
    )
    takes_images = forms.BooleanField(
        required=False, initial=True, help_text="Whether the proxy may route requests with images to it."
    )
    price_in = _price("Input price", "USD per million tokens of input.")
    price_out = _price("Output price", "USD per million tokens of output.")
    price_cached = _price("Cached price", "USD per million tokens of cached input, if that is cheaper.")


def describe(endpoint: Endpoint) -> dict[str, Any]:
    """Return an endpoint's settings, without its key."""
    price, own = endpoint.price, [name for name in EndpointForm.base_fields if name not in ("key", *PRICE_COLUMNS)]
    prices = {name: getattr(price, column, None) for name, column in PRICE_COLUMNS.items()}
    return {"id": endpoint.pk, **{name: getattr(endpoint, name) for name in own}, **prices, "has_key": endpoint.has_key}


def find_endpoints(project: Project, names: Sequence[str], *, field: str = "endpoint") -> list[Endpoint]:
    known = {one.name: one for one in project.endpoints.order_by("name")}
    for name in names:
        if name not in known:
            raise unknown_name("endpoint", name, known, field=field)
    return [known[name] for name in dict.fromkeys(names)]


def save_endpoint(endpoint: Endpoint, given: Mapping[str, Any], *, actor: str, by_operator: bool = False) -> Endpoint:
    """Store a new endpoint, or change the fields that are `given`. Only an operator may give a private address."""
    is_new, before = endpoint.pk is None, describe(endpoint)
    settings = _clean({**before, **given})
    key, prices = settings.pop("key"), {column: settings.pop(name) for name, column in PRICE_COLUMNS.items()}
    if not is_new and settings["name"] != endpoint.name:
        raise BadInput("An endpoint keeps its name. Add another, or rename its model.", field="name")
    if settings["url"] != endpoint.url:
        if endpoint.has_key and not key and urlsplit(settings["url"])[:2] != urlsplit(endpoint.url)[:2]:
            raise BadInput("A stored key never goes to another server. Give the key again.", field="key")
        endpoint.may_be_private = by_operator
    if key or settings["url"] != endpoint.url:
        # Outside the transaction: on SQLite, voters would wait for the resolver.
        target = check_url(settings["url"], private=endpoint.may_be_private)
        if key and target.scheme == "http" and any(ip_address(one).is_global for one in target.addresses):
            raise BadInput("The key would cross the internet in the clear. Give an https URL.", field="url")
    vars(endpoint).update(settings, **({"encrypted_key": encrypt(key)} if key else {}))
    project = endpoint.project
    with transaction.atomic():
        names = list(Project.objects.select_for_update(no_key=True).get(pk=project.pk).endpoints.values_list("name"))
        if is_new and (endpoint.name,) in names:
            raise Conflict(f"The project has an endpoint called {shorten(endpoint.name)!r}.", field="name")
        if is_new and len(names) >= MAX_ENDPOINTS:
            raise Conflict(f"A project has at most {MAX_ENDPOINTS} endpoints. Remove one first.")
        endpoint.save()
        # The router may have priced the name before it was an endpoint's.
        if prices["input"] is not None:
            Price.objects.update_or_create(project=project, model=endpoint.name, defaults=prices)
        elif not is_new:
            Price.objects.filter(project=project, model=endpoint.name).delete()
        changed = [name for name, value in describe(endpoint).items() if value != before[name]] + ["key"] * bool(key)
        if changed:
            audit.record(project, actor, f"{'added' if is_new else 'changed'} endpoint", endpoint, fields=changed)
    return endpoint


@transaction.atomic
def remove_endpoint(endpoint: Endpoint, *, actor: str) -> None:
    """Delete an endpoint with its key. Its responses, votes and price stay."""
    audit.record(endpoint.project, actor, "removed endpoint", endpoint)
    endpoint.delete()


def try_endpoint(endpoint: Endpoint) -> dict[str, Any]:
    """Make one short call, and say how it went."""
    from tiebreak.endpoints.client import Client, request_for  # Most commands need no HTTP client.

    endpoint.timeout, started = min(endpoint.timeout, TEST_SECONDS), time.monotonic()

    async def call(client: Client) -> Reply:
        request = request_for(endpoint, [chat.Message(role="user", content=TEST_PROMPT)])
        try:
            return await client.complete(request, endpoint.max_tokens and min(endpoint.max_tokens, TEST_TOKENS))
        finally:
            await client.close()

    reply = asyncio.run(call(Client(endpoint)))
    works, seconds = reply.outcome != Outcome.FAILED, round(time.monotonic() - started, 2)
    said = f"It said: {shorten(chat.plain_text(reply.message))}" if reply.message else f"1 call {reply.outcome.label}."
    counts = "" if reply.usage else " It counts no tokens, so its costs will be unknown."
    message = f"{endpoint} answered in {seconds:g} s.{counts} {said}" if works else f"{endpoint} failed. {reply.error}"
    return {"ok": works, "seconds": seconds, "message": message}


def _clean(given: Mapping[str, Any]) -> dict[str, Any]:
    settings = {}
    for name, field in EndpointForm.base_fields.items():
        value = given.get(name)
        try:
            settings[name] = field.clean(storable(value) if isinstance(value, str) else value)
        except ValidationError as error:
            raise BadInput(f"{name}: {error.messages[0]}", field=name) from None
    settings["name"] = values.label(settings, "name")
    settings["url"], parameters = settings["url"].rstrip("/"), settings["parameters"] or {}
    if not settings["name"]:
        raise BadInput("Give the endpoint a name.", field="name")
    if "?" in settings["url"] or "#" in settings["url"] or settings["url"].endswith("/chat/completions"):
        raise BadInput("Give only the base URL, such as https://example.com/v1, with no query.", field="url")
    if not (settings["key"].isascii() and settings["key"].isprintable()):
        raise BadInput("A key is one line of ASCII characters.", field="key")
    if (settings["price_in"] is None) != (settings["price_out"] is None):
        raise BadInput("Give the prices of both input and output, or neither.", field="price_out")
    if settings["price_cached"] is not None and settings["price_cached"] > (settings["price_in"] or 0):
        raise BadInput("Cached input cannot cost more than other input.", field="price_cached")
    settings["parameters"] = _clean_parameters(parameters)
    return settings


def _clean_parameters(parameters: object) -> dict[str, Any]:
    try:
        spelled = json.dumps(parameters, allow_nan=False)
    except (ValueError, RecursionError):
        spelled = ""
    if not spelled.startswith("{") or len(spelled) > MAX_PARAMETERS_LENGTH:
        raise BadInput('The parameters are a short JSON object, such as {"temperature": 0.7}.', field="parameters")
    given: dict[str, Any] = storable_values(parameters)
    if reserved := [name for name in RESERVED if name in given]:
        hint = " Set the output limit instead." * (reserved[0] in Endpoint.LimitName.values)
        raise BadInput(f"{reserved[0]} cannot be among the parameters.{hint}", field="parameters")
    return given


text_places.register(
    text_places.Place(
        Endpoint, "endpoints", remarks=["system_prompt", "parameters"], names=["name", "model"], theirs=["parameters"]
    ),
    text_places.Place(Price, "prices", names=["model"]),
)
