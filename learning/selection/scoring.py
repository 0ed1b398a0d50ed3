"""Puts a project's comparisons to the mathematics of selection."""

from functools import cached_property

import numpy as np
from django.db.models.functions import Left

from annotations.models import Prompt
from learning.columns import Table
from learning.encoder.encoders import LEXICAL, Vectors, load_encoder, pin
from learning.loading import LoadedVotes
from learning.selection.options import SelectionOptions
from learning.selection.priors import rewards_of
from learning.stats.selection.candidates import Candidates
from learning.stats.selection.choosing import Priorities, prioritise
from learning.stats.votes import Bools, Floats
from tiebreak import bulk
from tiebreak.jobs.context import JobContext

# The most prompts that a strategy encodes at each refit. Past that, all prompts count as unlike.
ENCODED = {"diversity": 200_000, "hybrid": 5_000}
CHARACTERS, DIMENSIONS = 1000, 256


class Selector:
    """Its tables have the columns prompt, response_a and response_b, which are primary keys, and votes."""

    def __init__(self, job: JobContext, loaded: LoadedVotes, weights: Floats) -> None:
        self.job, self.loaded, self.weights = job, loaded, weights
        self.options = SelectionOptions.of(job.project)
        # New with each vote, so that the random share moves on, yet the same for the same data.
        self.seed = len(loaded.votes)

    def knows(self, table: Table) -> Bools:
        """False for rows that were published after the votes were loaded. Their import has booked another refit."""
        responses = self.loaded.response_ids
        return np.isin(table["response_a"], responses) & np.isin(table["response_b"], responses)

    def prioritise(self, table: Table, batch: int) -> Priorities:
        loaded, options = self.loaded, self.options
        a, b = (np.searchsorted(loaded.response_ids, table[side]) for side in ("response_a", "response_b"))
        candidates = Candidates(
            prompt=np.searchsorted(loaded.prompt_ids, table["prompt"]),
            response_a=a,
            response_b=b,
            model_a=loaded.response_models[a],
            model_b=loaded.response_models[b],
            votes=table["votes"],
            prior_lead=None if options.strategy == "random" else self._prior_lead(table),
        )
        return prioritise(
            loaded.votes,
            self.weights,
            candidates,
            strategy=options.strategy,
            random_share=options.random_share,
            seed=self.seed,
            batch=batch,
            vectors=self.vectors,
        )

    def _prior_lead(self, table: Table) -> Floats | None:
        ids, places = np.unique(np.concatenate([table["response_a"], table["response_b"]]), return_inverse=True)
        rewards = rewards_of(self.job.project, ids)
        if rewards is None:
            return None
        a, b = np.split(np.asarray(rewards, np.float64)[places], 2)
        return a - b

    @cached_property
    def vectors(self) -> Vectors | None:
        """Always lexical, so that a refit never waits for a download."""
        ids = self.loaded.prompt_ids
        if not 1 < len(ids) <= ENCODED.get(self.options.strategy, 0):
            return None
        vectors, encoder = np.zeros((len(ids), DIMENSIONS), np.float32), load_encoder(pin(LEXICAL))
        for start in range(0, len(ids), bulk.CHUNK):
            self.job.progress(start, len(ids), "Encoding the prompts")
            chunk = Prompt.objects.filter(pk__in=ids[start : start + bulk.CHUNK].tolist()).order_by("pk")
            full = encoder.encode(list(chunk.values_list(Left("text", CHARACTERS), flat=True)))
            # Folding a hashed vector is hashing into fewer buckets.
            vectors[start : start + len(full)] = full.reshape(len(full), -1, DIMENSIONS).sum(axis=1)
        return vectors
