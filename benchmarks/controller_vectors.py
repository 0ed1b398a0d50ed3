"""MiniLM vectors kept between runs, each with the processor time that it took to encode."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

from learning.encoder.encoders import DEFAULT, load_encoder, pin

FILE = Path(os.environ.get("TIEBREAK_VECTORS", Path(tempfile.gettempdir()) / "tiebreak-controller-vectors.npz"))


class TimedVectors:
    """An `embed` callable. Delete the file to encode afresh."""

    def __init__(self):
        self.vectors, self.seconds, self.asked, self.spent = {}, {}, set(), 0.0
        if FILE.exists():
            with np.load(FILE) as kept:
                texts = kept["texts"].tobytes().decode().split("\0")
                self.vectors = dict(zip(texts, kept["vectors"], strict=True))
                self.seconds = dict(zip(texts, kept["seconds"].tolist(), strict=True))

    def __call__(self, texts):
        self.asked.update(texts)
        if new := [text for text in dict.fromkeys(texts) if text not in self.vectors]:
            encoder, start = load_encoder(pin(DEFAULT)), time.process_time()
            self.vectors.update(zip(new, encoder.encode(new), strict=True))
            took, sizes = time.process_time() - start, np.array([len(text) + 8 for text in new])
            self.seconds.update(zip(new, (took * sizes / sizes.sum()).tolist(), strict=True))
            self.spent += took
        return np.stack([self.vectors[text] for text in texts])

    def cost(self):
        """The seconds that encoding took, now or in an earlier run, for every text asked for so far."""
        return sum(self.seconds[text] for text in self.asked)

    def save(self):
        if self.spent:
            texts = np.frombuffer("\0".join(self.vectors).encode(), np.uint8)
            np.savez(FILE, texts=texts, vectors=list(self.vectors.values()), seconds=list(self.seconds.values()))
