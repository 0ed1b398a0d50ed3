"""The files in `snapshots/`. Each place has a line, so that a diff shows what changed."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent / "snapshots"
REFRESH = "python -m tests.compatibility.refresh"


def read(name):
    return json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))


def write(name, table):
    lines = [f"{json.dumps(place)}: {json.dumps(table[place], sort_keys=True)}" for place in sorted(table)]
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
