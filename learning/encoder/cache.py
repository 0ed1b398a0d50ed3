"""The database's cache of text vectors, through which each text is encoded only once."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from django.dispatch import receiver

from learning.encoder.encoders import LEXICAL, Pin, Vectors, load_encoder
from learning.encoder.models import Vector
from tiebreak.db import bulk
from tiebreak.progress import Progress, silent
from tiebreak.projects.text_places import all_places, text_erased

TEXTS_PER_STEP = 512


def embed(texts: Sequence[str], encoder: Pin, progress: Progress = silent, *, store: bool = True) -> Vectors:
    """Return a vector for each text, (texts, size). Call it outside a transaction.

    New vectors are stored step by step, so that a killed job can resume.
    """
    model = load_encoder(encoder)
    positions: dict[str, list[int]] = {}
    for position, text in enumerate(texts):
        positions.setdefault(encoder.visible(text), []).append(position)
    vectors = np.empty((len(texts), model.size), np.float32)
    for step, chunk in enumerate(bulk.chunks(sorted(positions, key=len), TEXTS_PER_STEP)):
        progress(step * TEXTS_PER_STEP, len(positions), f"Encoding {len(positions):,} texts")
        # Hashing words is quicker than reading a row.
        found = model.encode(chunk) if encoder.name == LEXICAL else _through_cache(chunk, encoder, store)
        for text, vector in zip(chunk, found, strict=True):
            vectors[positions[text]] = vector
    return vectors


def _through_cache(texts: list[str], encoder: Pin, store: bool) -> Vectors:
    keys = [hashlib.sha256(f"{encoder}\0{text}".encode(errors="replace")).hexdigest()[:32] for text in texts]
    known = {key: bytes(values) for key, values in Vector.objects.filter(key__in=keys).values_list("key", "values")}
    missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
    if missing:
        fresh = load_encoder(encoder).encode(list(missing.values()))
        known |= {key: vector.astype("<f4").tobytes() for key, vector in zip(missing, fresh, strict=True)}
    if missing and store:
        with bulk.short_write():
            # In key order, so that two jobs that store the same texts cannot deadlock.
            rows = [Vector(key=key, revision=encoder.revision, values=known[key]) for key in sorted(missing)]
            Vector.objects.bulk_create(rows, ignore_conflicts=True)
    return np.frombuffer(b"".join(known[key] for key in keys), "<f4").reshape(len(keys), -1)


@receiver(text_erased)
def forget_vectors(models: set[type], **_: Any) -> None:
    """Empty the cache after an erasure: a vector reveals much of its text, and its key cannot be traced to a row."""
    if any(place.teaches and place.model in models for place in all_places()):
        Vector.objects.all().delete()
