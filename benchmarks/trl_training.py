"""A few steps of TRL's own trainers on our exports, untouched: `python benchmarks/trl_training.py`.

The pairs with tool calls are invented, and go through Qwen's and Llama's chat templates as TRL ships them.
It needs trl and the `tiebreak` command, which may be in different environments, and downloads distilgpt2.
It shows that the files are fit to train on, not that a model gets better.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import transformers
import trl
from harness import Targets, data_folder, show_table

MODEL = "distilbert/distilgpt2"
FORMATS = ("dpo", "dpo-chat", "reward", "kto", "sft", "openai-dpo", "arena", "pairs", "judgments")
LOADERS = {"jsonl": "json", "csv": "csv", "parquet": "parquet"}
SAMPLE = 64
STEPS = 4
TEMPLATES = {"jsonl": "qwen2_5", "parquet": "llama3_1"}
TOOL = {
    "name": "tide",
    "description": "High tide at a port",
    "parameters": {"type": "object", "properties": {"port": {"type": "string"}}},
}


def agent_pairs() -> Iterator[dict[str, Any]]:
    """Yield pairs in which a call, its result and an answer win, and as many of plain texts."""
    for number in range(8):
        call = {
            "id": f"call-{number}",
            "function": {"name": "tide", "arguments": json.dumps({"port": f"Port {number}"})},
        }
        steps = [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": f"14:0{number}"},
            {"role": "assistant", "content": f"At 14:0{number}."},
        ]
        yield {"prompt": f"High tide at Port {number}?", "tools": [TOOL], "chosen": steps, "rejected": "At noon."}
        yield {"prompt": f"Double {number}.", "chosen": f"{2 * number}.", "rejected": "I would rather not."}


def train(
    model: str, trainer: Any, config: Any, rows: Any, folder: Path, template: str = ""
) -> tuple[list[float], int]:
    """Each step's loss, and how many of the model's tensors moved."""
    settings = config(
        output_dir=str(folder / "model"),
        max_steps=STEPS,
        per_device_train_batch_size=2,
        max_length=512 if template else 256,
        learning_rate=1e-5,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
        seed=0,
    )
    tokenizer = None
    if template:
        tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        tokenizer.chat_template = (Path(trl.__file__).parent / "chat_templates" / f"{template}.jinja").read_text()
        tokenizer.pad_token = tokenizer.eos_token
    run = trainer(model=model, args=settings, train_dataset=rows, processing_class=tokenizer)
    if tokenizer:
        texts = [tokenizer.decode(row["prompt_ids"] + row["chosen_ids"]) for row in run.train_dataset]
        if sum(TOOL["description"] in text and '{"port": "Port ' in text for text in texts) != len(rows) // 2:
            raise SystemExit(f"The trainer did not see the tool and its arguments in each call:\n{texts[0]}")
    before = [tensor.detach().clone() for tensor in run.model.parameters()]
    run.train()
    moved = sum(not old.equal(new) for old, new in zip(before, run.model.parameters(), strict=True))
    return [entry["loss"] for entry in run.state.log_history if "loss" in entry], moved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiebreak", default="tiebreak", metavar="COMMAND", help="Default: the one on the path.")
    parser.add_argument("--model", default=MODEL, help="A name on Hugging Face, or a folder. Default: %(default)s.")
    parser.add_argument("--every-format", action="store_true", help="Also load each format in each kind of file.")
    options, targets, results = parser.parse_args(), Targets(), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        variables = {**os.environ, "TIEBREAK_HOME": scratch}
        variables.pop("DATABASE_URL", None)

        def tiebreak(*arguments: object) -> Any:
            command = [options.tiebreak, *map(str, arguments), "--json"]
            return json.loads(subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE).stdout)

        def exported(name: str, ending: str = "jsonl", project: str = "study") -> Any:
            path = folder / f"{project}-{name}.{ending}"
            tiebreak("export", project, "--format", name, "--sample", SAMPLE, "-o", path)
            return datasets.load_dataset(LOADERS[ending], data_files=str(path), split="train", cache_dir=scratch)

        tiebreak("import", "study", data_folder() / "preferences/pandalm/votes.jsonl.gz")
        (folder / "agent.json").write_text(json.dumps(list(agent_pairs())))
        tiebreak("import", "agent", folder / "agent.json")
        dpo = (trl.DPOTrainer, trl.DPOConfig)
        runs = [
            (*dpo, "dpo", exported("dpo"), ""),
            (trl.RewardTrainer, trl.RewardConfig, "reward", exported("reward"), ""),
            *(
                (*dpo, f"dpo-chat with calls, {ending}, {template}", exported("dpo-chat", ending, "agent"), template)
                for ending, template in TEMPLATES.items()
            ),
        ]
        for trainer, config, name, rows, template in runs:
            losses, moved = train(options.model, trainer, config, rows, folder, template)
            results.append((trainer.__name__, name, " ".join(f"{loss:.3f}" for loss in losses), moved))
            targets.at_least(f"{name}: steps with a finite loss", sum(map(math.isfinite, losses)), STEPS)
            targets.at_least(f"{name}: tensors that moved", moved, 1)
        if options.every_format:
            whole = [len(exported(name, ending)) == SAMPLE for name in FORMATS for ending in LOADERS]
            targets.at_least("Files that datasets loads whole", sum(whole), len(whole))
    title = f"TRL {trl.__version__} and datasets {datasets.__version__}, on PandaLM's votes and invented tool calls"
    show_table(title, ["Trainer", "Format", "Loss by step", "Tensors that moved"], results)
    targets.finish()


if __name__ == "__main__":
    main()
