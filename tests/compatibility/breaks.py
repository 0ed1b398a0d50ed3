"""Finds what would break a user's script between two tables of `promises`."""

import math

STEP = " > "
LOWER_BOUNDS = ("minimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "maxLength", "maxItems")


def breaks(old, new):
    """Sentences, one for each removal or narrowing. What lies inside a removed or new place is not listed."""
    found = []
    for place in sorted(old.keys() | new.keys()):
        parent = place.rpartition(STEP)[0]
        if parent and not (parent in old and parent in new):
            continue
        if place not in new:
            faults = ["is gone"]
        elif place not in old:
            faults = ["is new and required"] if new[place].get("required") and not new[place].get("output") else []
        else:
            faults = _changes(old[place], new[place])
        found += [f"{place} {fault}" for fault in faults]
    return found


def _changes(old, new):
    if "enum" in new and (lost := [value for value in old.get("enum", ()) if value not in new["enum"]]):
        yield f"has lost the values {lost}"
    yield from _output_changes(old, new) if old.get("output") else _input_changes(old, new)


def _input_changes(old, new):
    if not _covers(new.get("type"), old.get("type")):
        yield f"takes only {' or '.join(new['type'])}"
    if new.get("required") and not old.get("required"):
        yield "is now required"
    if "enum" in new and "enum" not in old:
        yield f"takes only {new['enum']}"
    yield from (f"is no longer {name}" for name in ("nullable", "repeatable") if old.get(name) and not new.get(name))
    tighter = [name for name in LOWER_BOUNDS if new.get(name, -math.inf) > old.get(name, -math.inf)]
    tighter += [name for name in UPPER_BOUNDS if new.get(name, math.inf) < old.get(name, math.inf)]
    if new.get("pattern") not in (None, old.get("pattern")):
        tighter.append("pattern")
    yield from (f"now has the {name} {new[name]}" for name in tighter)


def _output_changes(old, new):
    if not _covers(old.get("type"), new.get("type")):
        yield f"is no longer always {' or '.join(old['type'])}"
    if old.get("required") and not new.get("required"):
        yield "may now be missing"
    if new.get("nullable") and not old.get("nullable"):
        yield "may now be null"


def _covers(wide, narrow):
    """None stands for any type."""
    if wide is None or narrow is None:
        return wide is None
    return set(narrow) <= {*wide, *(["integer"] if "number" in wide else [])}
