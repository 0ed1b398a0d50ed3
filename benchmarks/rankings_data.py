"""Seeded studies in which people rank several responses, as the arrays that a refit reads."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from learning.stats.votes import UNKNOWN, Votes

# The correlation of a response's log length with its merit.
LONG_IS_GOOD = 0.3


@dataclass(frozen=True)
class Study:
    """Each response's merit is its model's strength, an effect of the prompt on that model, and one of its own."""

    size: int = 4
    prompts: int = 200
    # How many people rank each prompt's responses, and how many vote on one pair of them.
    rankers: int = 1
    voters: int = 0
    models: int = 8
    # How many responses each model has on a prompt.
    samples: int = 1
    # The best model's strength, and the standard deviations of the two effects.
    top: float = 1.0
    prompt_sd: float = 0.8
    response_sd: float = 0.6
    # Rankers see merit plus Gumbel noise (Plackett-Luce), or normal noise of the same variance (Thurstone).
    thurstone: bool = False
    # If it is not 0, what they see is rounded to steps of this size, so some responses tie.
    step: float = 0.0
    named_prompts: bool = True
    people: int = 30

    def tasks(self, seed: int) -> "Tasks":
        rng, each = np.random.default_rng(seed), self.rankers + self.voters
        model, shape = np.arange(self.models).repeat(self.samples), (self.prompts, self.models * self.samples)
        merit = np.linspace(-self.top, self.top, self.models) + self.prompt_sd * rng.normal(
            size=(shape[0], self.models)
        )
        merit = merit[:, model] + self.response_sd * rng.normal(size=shape)
        length = 600 * np.exp(
            LONG_IS_GOOD * merit / merit.std() + np.sqrt(1 - LONG_IS_GOOD**2) * rng.normal(size=shape)
        )
        # All who get a prompt see the same responses, each in an order of their own.
        prompt = np.arange(self.prompts).repeat(each)
        shown = rng.permuted(rng.random(shape).argsort()[prompt, : self.size], axis=1)
        noise = rng.normal(0, np.pi / np.sqrt(6), shown.shape) if self.thurstone else rng.gumbel(size=shown.shape)
        seen = merit[prompt[:, None], shown] + noise
        return Tasks(
            study=self,
            prompt=prompt,
            annotator=rng.random((self.prompts, self.people)).argsort()[:, :each].ravel(),
            is_ranking=np.arange(len(prompt)) % each < self.rankers,
            response=prompt[:, None] * shape[1] + shown,
            model=model[shown],
            merit=merit[prompt[:, None], shown],
            length=length[prompt[:, None], shown],
            seen=np.round(seen / self.step) if self.step else seen,
        )

    def endless(self, prompts: int = 100_000) -> Votes:
        """Return so many rankings, each on a new prompt, that what they give can be taken for the truth."""
        return replace(self, prompts=prompts, rankers=1, voters=0, people=1).tasks(seed=1 << 30).votes()


@dataclass(frozen=True)
class Tasks:
    study: Study
    # (tasks,)
    prompt: Any
    annotator: Any
    is_ranking: Any
    # (tasks, size), in the order shown. The response with the highest `seen` is ranked first.
    response: Any
    model: Any
    merit: Any
    length: Any
    seen: Any

    def votes(self, **columns: Any) -> Votes:
        """Return every pair of each ranking, and the first pair of each other task."""
        earlier, later = np.triu_indices(self.study.size, 1)
        task, pair = np.nonzero(self.is_ranking[:, None] | (np.arange(len(earlier)) == 0))
        flipped = self.response[task, earlier[pair]] > self.response[task, later[pair]]
        a, b = (
            (task, np.where(flipped, *ends)) for ends in ((later[pair], earlier[pair]), (earlier[pair], later[pair]))
        )
        named = self.study.named_prompts
        return Votes.of(
            3 * np.sign(self.seen[a] - self.seen[b]),
            comparison=np.unique(self.response[a] * (self.response.max() + 1) + self.response[b], return_inverse=True)[
                1
            ],
            prompt=self.prompt[task] if named else UNKNOWN,
            annotator=self.annotator[task],
            cluster=np.where(self.is_ranking[task], task, UNKNOWN),
            flipped=flipped,
            **{
                f"{name}_{side}": getattr(self, name)[at]
                for name in ("response", "model", "length")
                for side, at in (("a", a), ("b", b))
            },
            models=tuple(f"model-{number}" for number in range(self.study.models)),
            annotators=tuple(f"person-{number}" for number in range(self.study.people)),
            **columns,
        )


def as_independent(votes: Votes, *, prompts: bool = False) -> Votes:
    """Return the same pairs as separate votes, and by default with nothing that says which belong together."""
    unknown = np.full(len(votes), UNKNOWN)
    return replace(votes, cluster=unknown, **({} if prompts else {"prompt": unknown, "annotator": unknown}))
