"""The public routing sets, with their vectors cached outside the repository."""

import gzip
import hashlib
import json
import os
import tempfile
from pathlib import Path

import numpy as np
from harness import data_folder

from learning.encoder.encoders import configured_encoder, load_encoder
from routing.router.engine import Rows

CACHE = Path(os.environ.get("TIEBREAK_VECTORS", Path(tempfile.gettempdir()) / "tiebreak-vectors"))


def read_lines(name, part):
    with gzip.open(data_folder() / "routing" / name / f"{part}.jsonl.gz") as file:
        return [json.loads(line) for line in file]


def encoded(tasks):
    encoder = configured_encoder()
    path = CACHE / f"{hashlib.sha256(json.dumps([encoder, tasks]).encode()).hexdigest()[:24]}.npy"
    if not path.exists():
        print(f"Encoding {len(tasks):,} tasks, once, into {CACHE}", flush=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path.with_suffix(".part.npy"), load_encoder(encoder).encode(tasks))
        path.with_suffix(".part.npy").replace(path)
    return np.load(path)


def load(name, part, encode=encoded):
    """The rows, all marked as reference, and the prices."""
    lines = read_lines(name, part)
    tasks, scores, categories = ([line[field] for line in lines] for field in ("task", "scores", "category"))
    prices = json.loads((data_folder() / "routing" / name / "prices.json").read_text())
    return Rows.build(tasks, encode(tasks), scores, categories=categories, reference=True), prices
