"""What users' scripts rely on, as flat tables from a place, such as `GET /a/ > 200 > id`, to facts about it.

The facts use JSON Schema's words. `output` marks what Tiebreak sends; all else is what it accepts.
"""

import argparse

from django.core.management import BaseCommand, get_commands, load_command_class
from drf_spectacular.generators import SchemaGenerator

from annotations.exports.formats import FORMATS
from tiebreak.cli import PACKAGES
from tiebreak.files.kinds import importers
from tiebreak.files.writers import CONTAINERS
from tiebreak.projects import options

from .breaks import LOWER_BOUNDS, STEP, UPPER_BOUNDS

TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
COUNTS = {None: (1, 1), "?": (0, 1), "*": (0, None), "+": (1, None)}


def current():
    """Each snapshot's name, and what it would hold now."""
    ours = {name: app for name, app in get_commands().items() if app.partition(".")[0] in PACKAGES}
    parsers = {name: load_command_class(app, name).create_parser("tiebreak", name) for name, app in ours.items()}
    return {
        "api": of_api(SchemaGenerator().get_schema(public=True)),
        "commands": of_commands(parsers),
        "settings": _table(map(_setting, options.declared().values())),
        "formats": _table(_formats()),
    }


def of_api(document):
    return _table(
        entry
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        for entry in _operation((f"{method.upper()} {path}",), operation, document)
    )


def of_commands(parsers):
    djangos = {flag for action in BaseCommand().create_parser("", "")._actions for flag in action.option_strings}
    return _table(entry for name, parser in parsers.items() for entry in _command((name,), parser, djangos))


def _table(entries):
    return {
        STEP.join(place): {name: fact for name, fact in facts.items() if fact is not None and fact is not False}
        for place, facts in entries
    }


def _operation(place, operation, document):
    yield place, {}
    for parameter in operation.get("parameters", []):
        at = (*place, f"{parameter['in']} {parameter['name']}")
        yield from _value(at, parameter["schema"], document, required=parameter.get("required"))
    if body := operation.get("requestBody"):
        yield (*place, "body"), {"required": body.get("required")}
        for media, content in body["content"].items():
            yield from _value((*place, "body", media), content.get("schema", {}), document)
    for status, response in operation["responses"].items():
        yield (*place, status), {"output": True}
        for media, content in response.get("content", {}).items():
            yield from _value((*place, status, media), content.get("schema", {}), document, output=True)


def _value(place, schema, document, *, required=False, output=False, within=()):
    shapes = _shapes(schema, document)
    facts = {"output": output, "required": required, "nullable": any(shape.get("nullable") for shape in shapes)}
    if all("type" in shape for shape in shapes):
        facts["type"] = sorted({shape["type"] for shape in shapes})
    if all("enum" in shape for shape in shapes):
        facts["enum"] = [value for shape in shapes for value in shape["enum"]]
    if len(shapes) == 1 and not output:
        facts |= {name: shapes[0].get(name) for name in (*LOWER_BOUNDS, *UPPER_BOUNDS, "pattern")}
    yield place, facts
    if schema in within:  # It contains itself.
        return
    objects = [shape for shape in shapes if "properties" in shape]
    for shape in shapes:
        parts = {"[]": shape.get("items"), "{}": shape.get("additionalProperties"), **shape.get("properties", {})}
        for name, part in parts.items():
            if isinstance(part, dict):
                always = bool(objects) and all(name in one.get("required", ()) for one in objects)
                yield from _value(
                    (*place, name), part, document, required=always, output=output, within=(*within, schema)
                )


def _shapes(schema, document):
    """The alternatives that a schema allows, with references followed."""
    rest = dict(schema)
    if reference := rest.pop("$ref", None):
        inner = [document["components"]["schemas"][reference.rpartition("/")[2]]]
    elif combined := next((name for name in ("allOf", "oneOf", "anyOf") if name in rest), None):
        inner = rest.pop(combined)
        assert combined != "allOf" or len(inner) == 1, "Intersections are not described yet."
    else:
        return [rest]
    return [shape | rest for one in inner for shape in _shapes(one, document)]


def _command(place, parser, ignored):
    yield place, {}
    positional = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        least, most = COUNTS.get(action.nargs, (action.nargs, action.nargs))
        facts = {
            "required": action.required and least > 0,
            "type": [TYPES[action.type]] if action.type in (int, float) else None,
            "enum": action.choices and list(action.choices),
            "minItems": least,
            "maxItems": most,
            "repeatable": isinstance(action, argparse._AppendAction),
        }
        for name in action.option_strings or [f"argument {positional.index(action) + 1}"]:
            if name not in ignored:
                yield (*place, name), facts


def _setting(field):
    kind, limits = "array" if field.default == () else TYPES[type(field.default)], field.metadata
    bounds = {"minimum": limits["low"], "maximum": limits["high"]} if kind in ("integer", "number") else {}
    return (field.name,), {"type": [kind], "enum": list(limits["choices"]) or None, **bounds}


def _formats():
    yield from (((f"export format {name}",), {}) for name in FORMATS)
    yield from (((f"export container {name}",), {}) for name in CONTAINERS)
    for kind, importer in importers.items():
        yield (f"import kind {kind}",), {}
        yield from (((f"import kind {kind}", field), {}) for field in importer.fields)
