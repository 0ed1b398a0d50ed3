"""The public routing sets, with their vectors cached outside the repository."""

import gzip
import hashlib
import json
import os
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from harness import data_folder
from rich.progress import track

from learning.encoder.encoders import DEFAULT, load_encoder, pin
from learning.encoder.prompts import encode_prompts
from routing.router.engine import Rows, task_keys
from tiebreak.files.drafts import draft_of

CACHE = Path(os.environ.get("TIEBREAK_VECTORS", Path(tempfile.gettempdir()) / "tiebreak-vectors"))


def read_lines(name, part):
    with gzip.open(data_folder() / "routing" / name / f"{part}.jsonl.gz") as file:
        return [json.loads(line) for line in file]


def encoded(tasks):
    return encode_prompts(tasks, through_cache, pin())


def through_cache(texts):
    CACHE.mkdir(parents=True, exist_ok=True)
    encoder = pin()
    path = CACHE / f"{digest(str(encoder))}.npz"
    known = {}
    if path.exists():
        with np.load(path) as kept:
            known = dict(zip(kept["keys"].tolist(), kept["vectors"], strict=True))
    if missing := sorted({text for text in texts if digest(text) not in known}, key=len):
        for start in track(range(0, len(missing), 256), f"Encoding {len(missing):,} texts, once, into {CACHE}"):
            some = missing[start : start + 256]
            known.update(zip(map(digest, some), load_encoder(encoder).encode(some), strict=True))
        with draft_of(path) as file:
            np.savez(file, keys=list(known), vectors=list(known.values()))
    return np.array([known[digest(text)] for text in texts])


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@cache
def documents(count=300, tokens=2000):
    """Long texts on mixed subjects, with lists and questions in them: LLMFAO's longer responses, strung together."""
    with gzip.open(data_folder() / "preferences" / "llmfao" / "votes.jsonl.gz") as file:
        texts = {row[side].strip() for row in map(json.loads, file) for side in ("response_a", "response_b")}
    texts = sorted(text for text in texts if len(text) > 300)
    sizes = np.array([len(load_encoder(pin(DEFAULT)).tokenizer.encode(text).ids) for text in texts])
    orders = (np.random.default_rng(seed).permutation(len(texts)) for seed in range(count))
    return ["\n\n".join(texts[at] for at in one[: np.searchsorted(sizes[one].cumsum(), tokens) + 1]) for one in orders]


def beside_documents(rows, layout):
    """The same rows, each with a random document put in by `layout`."""
    drawn = np.random.default_rng(len(rows)).integers(len(documents()), size=len(rows))
    tasks = [layout.format(task=task, document=documents()[at]) for task, at in zip(rows.tasks, drawn, strict=True)]
    return replace(rows, tasks=np.array(tasks, object), vectors=encoded(tasks), keys=task_keys(tasks))


def load(name, part, encode=encoded):
    """The rows, all marked as reference, and the prices."""
    lines = read_lines(name, part)
    tasks, scores, categories = ([line[field] for line in lines] for field in ("task", "scores", "category"))
    prices = json.loads((data_folder() / "routing" / name / "prices.json").read_text())
    return Rows.build(tasks, encode(tasks), scores, categories=categories, reference=True), prices
