"""Empties the cache of vectors after an erasure."""

from typing import Any

from django.dispatch import receiver

from learning.encoder.models import Vector
from tiebreak.erasure.places import all_places
from tiebreak.erasure.residue import text_erased


@receiver(text_erased)
def forget_vectors(models: set[type], **_: Any) -> None:
    """Delete them all: a vector gives away much of its text, and its key does not say what that text was part of."""
    if any(place.teaches and place.model in models for place in all_places()):
        Vector.objects.all().delete()
