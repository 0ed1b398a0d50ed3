"""Vectors for many texts, each encoded once ever. A request for one new text should call the encoder itself."""

import hashlib
from collections.abc import Sequence

import numpy as np

from learning.encoder.encoders import LEXICAL, Pin, Vectors, load_encoder
from learning.encoder.models import Vector
from tiebreak import bulk
from tiebreak.progress import Progress, silent

TEXTS_PER_STEP = 512


def embed(texts: Sequence[str], encoder: Pin, progress: Progress = silent, *, store: bool = True) -> Vectors:
    """(texts, size). New ones are stored as it goes, so a killed job resumes. Call it outside transactions."""
    model = load_encoder(encoder)
    places: dict[str, list[int]] = {}
    for place, text in enumerate(texts):
        places.setdefault(encoder.visible(text), []).append(place)
    vectors = np.empty((len(texts), model.size), np.float32)
    for step, chunk in enumerate(bulk.chunks(sorted(places, key=len), TEXTS_PER_STEP)):
        progress(step * TEXTS_PER_STEP, len(places), f"Encoding {len(places):,} texts")
        # Hashing words is quicker than reading a row.
        found = model.encode(chunk) if encoder.name == LEXICAL else _through_cache(chunk, encoder, store)
        for text, vector in zip(chunk, found, strict=True):
            vectors[places[text]] = vector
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
