"""How far one comparison is from another, from 0 to 1.

It is 0 from itself, 1/4 from one that shares a response, and 1/2 from another on its prompt. Across prompts it is
1/2 plus half of their cosine distance, which is taken to be 1 where a vector is missing.
"""

import numpy as np

from learning.stats.selection.candidates import Candidates, Knowledge, Vectors
from learning.stats.votes import Floats, Ints

SHARED_RESPONSE, SAME_PROMPT = 0.25, 0.5
# Each prompt is held against a sample of this many asked ones at most, or the work would be quadratic.
REFERENCES = 2048
RUN = 2048


def unit_vectors(vectors: Vectors, prompts: Ints) -> Vectors:
    """Zeros for a prompt that has no vector."""
    rows, known = np.zeros((len(prompts), vectors.shape[1]), np.float32), (prompts >= 0) & (prompts < len(vectors))
    rows[known] = np.nan_to_num(vectors[prompts[known]], posinf=0, neginf=0)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return rows


def across_prompts(cosine: Vectors) -> Floats:
    return np.asarray(1 - (1 - SAME_PROMPT) * cosine.clip(0, 1), np.float64)


def prompt_distances(known: Knowledge, vectors: Vectors | None, random: np.random.Generator) -> Floats:
    """From each prompt to the nearest that has votes."""
    asked = known.prompt_votes > 0
    distance = np.where(asked, SAME_PROMPT, 1.0)
    if vectors is not None and asked.any():
        references = unit_vectors(vectors, random.permutation(np.flatnonzero(asked))[:REFERENCES])
        fresh = np.flatnonzero(~asked[: len(vectors)])
        for start in range(0, len(fresh), RUN):
            run = fresh[start : start + RUN]
            distance[run] = across_prompts((unit_vectors(vectors, run) @ references.T).max(axis=1))
    return distance


def from_asked(candidates: Candidates, known: Knowledge, by_prompt: Floats) -> Floats:
    """From each candidate to the nearest comparison that has votes."""
    shared = known.asked_responses[candidates.response_a] | known.asked_responses[candidates.response_b]
    return np.where(candidates.votes > 0, 0, np.where(shared, SHARED_RESPONSE, by_prompt[candidates.prompt]))


class Nearest:
    """From each of some candidates to the nearest of those picked from among them."""

    def __init__(self, candidates: Candidates, vectors: Vectors | None) -> None:
        self.candidates, self.distance = candidates, np.ones(len(candidates))
        self.vectors = None if vectors is None else unit_vectors(vectors, candidates.prompt)

    def pick(self, row: int) -> Ints:
        """Returns the rows on the same prompt."""
        if self.vectors is not None:
            np.minimum(self.distance, across_prompts(self.vectors @ self.vectors[row]), out=self.distance)
        prompt, a, b = self.candidates.prompt, self.candidates.response_a, self.candidates.response_b
        kin = np.flatnonzero(prompt == prompt[row])
        ours, theirs = a[kin], b[kin]
        shared = (ours == a[row]) | (ours == b[row]) | (theirs == a[row]) | (theirs == b[row])
        self.distance[kin] = np.minimum(self.distance[kin], np.where(shared, SHARED_RESPONSE, SAME_PROMPT))
        return kin
