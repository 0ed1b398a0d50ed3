"""Renders exports through the chat templates in TRL's wheel, which is downloaded and read but never installed."""

import json
import subprocess
import sys
import zipfile

import pyarrow as pa
import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pyarrow import parquet

from support.messages import AGENT_ROWS

pytestmark = pytest.mark.installation
TRL = "trl==1.21.0"
TEMPLATES = ("qwen2_5", "qwen3", "llama3_1", "llama3_2")


@pytest.fixture(scope="module")
def templates(request, tmp_path_factory):
    if "installation" not in request.config.option.markexpr:
        pytest.skip("It needs pip's index. Ask for it with -m installation.")
    folder = tmp_path_factory.mktemp("trl")
    download = ["download", "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", folder, TRL]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    # As `transformers` sets Jinja up.
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent)
    jinja.globals["raise_exception"] = pytest.fail
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return {name: jinja.from_string(wheel.read(f"trl/chat_templates/{name}.jinja").decode()) for name in TEMPLATES}


def read(path):
    """Read rows as `datasets` gives them to a trainer: it decodes Parquet's JSON type."""
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_bytes().splitlines()]
    table = parquet.read_table(path)
    encoded = [one.name for one in table.schema if pa.types.is_list(one.type) and one.type.value_type == pa.json_()]
    return [row | {name: row[name] and [*map(json.loads, row[name])] for name in encoded} for row in table.to_pylist()]


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_exports_render_through_qwens_and_llamas_templates(templates, load, command, tmp_path, ending):
    load(AGENT_ROWS)
    for name in ("dpo-chat", "sft"):
        command("export", "study", "--format", name, "-o", tmp_path / f"{name}.{ending}")
    pairs, best = read(tmp_path / f"dpo-chat.{ending}"), read(tmp_path / f"sft.{ending}")
    for name, template in templates.items():
        chosen, rejected = (
            [template.render(messages=row["prompt"] + row[side], tools=row["tools"]) for row in pairs]
            for side in ("chosen", "rejected")
        )
        calling, reasoning, refusing = chosen
        parts = ("The next ferry from a pier", '{"pier": "Malmö"}', "09:40", "It leaves at")
        assert sorted(parts, key=calling.index) == list(parts), name
        assert ("Nine over three." in reasoning, "A wild guess." in rejected[1]) == (name == "qwen3",) * 2
        assert "I will not." in refusing
        assert "function" not in refusing
        assert "At dusk." in rejected[0]
        assert [template.render(**row) for row in best] == chosen
