import json
import os
from argparse import BooleanOptionalAction
from contextlib import suppress
from typing import Any

from django.core.management import CommandParser

from tiebreak.cli import commands
from tiebreak.cli.terminal import assignment
from tiebreak.endpoints import configuration
from tiebreak.endpoints.configuration import EndpointForm
from tiebreak.endpoints.models import Endpoint
from tiebreak.errors import BadInput, unique_keys
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project

METAVARS = {
    **{"url": "BASE", "model": "MODEL", "price_in": "USD", "price_out": "USD", "price_cached": "USD"},
    **{"concurrency": "N", "system_prompt": "TEXT", "max_tokens": "N", "limit_name": "NAME", "timeout": "SECONDS"},
    "context_tokens": "N",
}
SWITCHES = {"takes_tools": "--tools", "takes_images": "--images"}


class Command(commands.Command):
    help = "List, add, change and test a project's OpenAI-compatible endpoints. Keys are never printed."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("name", nargs="?", help="The model's name in the project.")
        for name, metavar in METAVARS.items():
            field = EndpointForm.base_fields[name]
            default = f" Default: {field.initial}." if field.initial else ""
            parser.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=f"{field.help_text}{default}")
        for name, flag in SWITCHES.items():
            explanation = f"{EndpointForm.base_fields[name].help_text} Default: it may."
            parser.add_argument(flag, dest=name, action=BooleanOptionalAction, help=explanation)
        parser.add_argument("--key-env", metavar="VAR", help="Read the key from this variable, once, and encrypt it.")
        parser.add_argument(
            "--param",
            action="append",
            default=[],
            type=assignment,
            metavar="NAME=VALUE",
            help="A sampling setting, such as temperature=0.7. An empty value removes it. May be repeated.",
        )
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--test", action="store_true", help="Make one call, and explain a failure.")
        action.add_argument("--remove", action="store_true", help="Remove it. Its responses and votes stay.")

    def run(self, **options: Any) -> dict[str, Any]:
        project, name = find_project(options["project"]), options["name"]
        given = {one: options[one] for one in (*METAVARS, *SWITCHES) if options[one] is not None}
        if (variable := options["key_env"]) is not None:
            if not os.environ.get(variable, "").strip():
                # Not quoted, in case the key itself was given.
                raise BadInput("--key-env takes the name of a variable that holds the key, and this one is not set.")
            given["key"] = os.environ[variable]
        changes = bool(given or options["param"])
        if (name is None and (changes or options["test"] or options["remove"])) or (changes and options["remove"]):
            raise BadInput("Give the endpoint's NAME, and then its settings, --test or --remove.")
        result: dict[str, Any] = {}
        if changes:
            endpoint = project.endpoints.filter(name=name).first() or Endpoint(project=project, name=name)
            given["parameters"] = _with_changes(endpoint.parameters, unique_keys(options["param"], field="param"))
            name = configuration.save_endpoint(endpoint, given, actor=COMMAND_LINE, by_operator=True).name
        for endpoint in configuration.find_endpoints(project, [] if name is None else [name]):
            if options["remove"]:
                configuration.remove_endpoint(endpoint, actor=COMMAND_LINE)
            elif options["test"]:
                result["test"] = configuration.try_endpoint(endpoint)
        result["endpoints"] = [configuration.describe(one) for one in project.endpoints.order_by("name")]
        if "test" in result and not result["test"]["ok"]:
            raise BadInput(result["test"]["message"], details=result)
        return result

    def show(self, result: dict[str, Any]) -> None:
        if "test" in result:
            self.say(result["test"]["message"])
        elif not result["endpoints"]:
            self.say("This project has no endpoints. Add one with NAME --url BASE --model MODEL.")
        else:
            columns = ("Name", "Model", "URL", "Key", "USD in, out", "Concurrency")
            self.table(columns, map(_row, result["endpoints"]), left=columns[:4])


def _row(one: dict[str, Any]) -> list[object]:
    price = "–" if one["price_in"] is None else f"{one['price_in']:g}, {one['price_out']:g}"
    return [one["name"], one["model"], one["url"], "stored" if one["has_key"] else "none", price, one["concurrency"]]


def _with_changes(stored: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Read each value as JSON where it is that, and otherwise as text."""
    for name, text in changes.items():
        with suppress(ValueError):
            changes[name] = json.loads(text)
    return {name: value for name, value in (stored | changes).items() if value != ""}
