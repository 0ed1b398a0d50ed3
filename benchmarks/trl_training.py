"""A few steps of TRL's own trainers on our exports, untouched: `python benchmarks/trl_training.py`.

It needs trl and the `tiebreak` command, which may be in different environments, and downloads distilgpt2.
It shows that the files are fit to train on, not that a model gets better.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import datasets
import trl
from harness import Targets, data_folder, show_table

MODEL = "distilbert/distilgpt2"
FORMATS = ("dpo", "dpo-chat", "reward", "kto", "sft", "openai-dpo", "arena", "pairs", "judgments")
LOADERS = {"jsonl": "json", "csv": "csv", "parquet": "parquet"}
SAMPLE = 64
STEPS = 4


def train(trainer: Any, config: Any, rows: Any, folder: Path) -> tuple[list[float], int]:
    """Each step's loss, and how many of the model's tensors moved."""
    settings = config(
        output_dir=str(folder / "model"),
        max_steps=STEPS,
        per_device_train_batch_size=2,
        max_length=256,
        learning_rate=1e-5,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
        seed=0,
    )
    run = trainer(model=MODEL, args=settings, train_dataset=rows)
    before = [tensor.detach().clone() for tensor in run.model.parameters()]
    run.train()
    moved = sum(not old.equal(new) for old, new in zip(before, run.model.parameters(), strict=True))
    return [entry["loss"] for entry in run.state.log_history if "loss" in entry], moved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiebreak", default="tiebreak", metavar="COMMAND", help="Default: the one on the path.")
    parser.add_argument("--every-format", action="store_true", help="Also load each format in each kind of file.")
    options, targets, results = parser.parse_args(), Targets(), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        variables = {**os.environ, "TIEBREAK_HOME": scratch}
        variables.pop("DATABASE_URL", None)

        def tiebreak(*arguments: object) -> Any:
            command = [options.tiebreak, *map(str, arguments), "--json"]
            return json.loads(subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE).stdout)

        def exported(name: str, ending: str = "jsonl") -> Any:
            path = folder / f"{name}.{ending}"
            tiebreak("export", "study", "--format", name, "--sample", SAMPLE, "-o", path)
            return datasets.load_dataset(LOADERS[ending], data_files=str(path), split="train", cache_dir=scratch)

        tiebreak("import", "study", data_folder() / "preferences/pandalm/votes.jsonl.gz")
        trainers = {"dpo": (trl.DPOTrainer, trl.DPOConfig), "reward": (trl.RewardTrainer, trl.RewardConfig)}
        for name, (trainer, config) in trainers.items():
            losses, moved = train(trainer, config, exported(name), folder)
            results.append((trainer.__name__, name, " ".join(f"{loss:.3f}" for loss in losses), moved))
            targets.at_least(f"{trainer.__name__}: steps with a finite loss", sum(map(math.isfinite, losses)), STEPS)
            targets.at_least(f"{trainer.__name__}: tensors that moved", moved, 1)
        if options.every_format:
            whole = [len(exported(name, ending)) == SAMPLE for name in FORMATS for ending in LOADERS]
            targets.at_least("Files that datasets loads whole", sum(whole), len(whole))
    title = f"TRL {trl.__version__} and datasets {datasets.__version__}, on PandaLM's votes"
    show_table(title, ["Trainer", "Format", "Loss by step", "Tensors that moved"], results)
    targets.finish()


if __name__ == "__main__":
    main()
