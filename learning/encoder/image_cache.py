"""The database's cache of picture vectors, through which each stored picture is encoded only once."""

from collections.abc import Sequence

import numpy as np

from learning.encoder.encoders import Pin, Vectors
from learning.encoder.models import PictureVector
from tiebreak.db import bulk
from tiebreak.images import store
from tiebreak.images.models import StoredPicture
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

PICTURES_PER_STEP = 16


def embed_pictures(project: Project, keys: Sequence[str], encoder: Pin, progress: Progress = silent) -> Vectors:
    """Return a vector for each of a project's pictures, (keys, size). Call it outside a transaction.

    New vectors are stored step by step, so that a killed job can resume.
    """
    from learning.encoder.images import load_image_encoder

    model, distinct, known = load_image_encoder(encoder), list(dict.fromkeys(keys)), dict[str, bytes]()
    cached = PictureVector.objects.filter(picture__project=project, picture__visible=True, encoder=str(encoder))
    for chunk in bulk.chunks(distinct):
        found = cached.filter(picture__key__in=chunk).values_list("picture__key", "values")
        known |= {key: bytes(values) for key, values in found}
    for chunk in bulk.chunks([key for key in distinct if key not in known], PICTURES_PER_STEP):
        progress(len(known), len(distinct), "Encoding pictures")
        known |= {key: model.encode([store.load(project, key).data]).astype("<f4").tobytes() for key in chunk}
        with bulk.short_write():
            # Locked, so that no vector is stored for a picture that was erased meanwhile.
            pictures = StoredPicture.objects.filter(project=project, key__in=chunk).order_by("pk").select_for_update()
            rows = [
                PictureVector(picture_id=pk, encoder=str(encoder), values=known[key])
                for pk, key in pictures.values_list("pk", "key")
            ]
            PictureVector.objects.bulk_create(rows, ignore_conflicts=True)
    return np.frombuffer(b"".join(known[key] for key in keys), "<f4").reshape(len(keys), model.size)
