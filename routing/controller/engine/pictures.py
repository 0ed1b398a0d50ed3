"""Says which pictures of a chat the controller reads, and turns them into one vector. A picture goes by its key."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from learning.encoder.encoders import Pin, Vectors, normalise
from routing.controller.engine.samples import Sample
from routing.controller.engine.text import Embed

MAX_PICTURES = 8


def pictures_read(sample: Sample) -> list[str]:
    """Return the pictures of the latest message that has any, up to MAX_PICTURES of them."""
    return next((one["images"][-MAX_PICTURES:] for one in reversed(sample.messages) if one.get("images")), [])


def without_pictures(sample: Sample, withheld: Collection[str]) -> Sample:
    """Return the sample with none of the `withheld` pictures among those that are read."""
    if not any(picture in withheld for picture in pictures_read(sample)):
        return sample
    messages = [one.copy() for one in sample.messages]
    for message in messages:
        message["images"] = []
    messages[-1]["images"] = [picture for picture in pictures_read(sample) if picture not in withheld]
    return replace(sample, messages=messages)


@dataclass(frozen=True)
class ImageReader:
    """The image encoder that a version learned with."""

    encoder: Pin
    size: int
    # It takes the keys of pictures. A version that was just loaded has none: see `Predictor.reading`.
    embed: Embed | None = None

    def vectors(self, samples: Sequence[Sample]) -> Vectors:
        """Return (samples, size): the normalised mean of the pictures that are read, or zeros if there are none."""
        sums, read = np.zeros((len(samples), self.size), np.float32), [pictures_read(one) for one in samples]
        if rows := [at for at, some in enumerate(read) for _ in some]:
            assert self.embed is not None
            np.add.at(sums, rows, self.embed([picture for some in read for picture in some]))
        return normalise(sums)
