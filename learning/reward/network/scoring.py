"""The reward model in numpy, which needs no torch: from texts to scores, and how well those predict votes.

Votes are pooled into one example per prompt and pair of texts. A fifth of the prompts is held out.
"""

import hashlib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from learning.encoder.encoders import Pin
from learning.encoder.prompts import encode_prompts
from learning.stats.ranking.games import FEATURES, style_features
from learning.stats.votes import RULING, Bools, Floats, Ints, Votes, sum_by
from learning.stats.witnesses import once_per_group, pair_shares

Inputs = NDArray[np.float32]
Encode = Callable[[Sequence[str]], Inputs]
# A trained network's weights and scaling, by name.
Arrays = Mapping[str, NDArray[Any]]
# A prompt and a response.
Reply = tuple[str, str]

STYLES = (*FEATURES, "empty", "repeated", "copied", "on_topic", "finished", "prompt_length", "similarity")
WORD = re.compile(r"\w+")
CHARACTERS_READ = 20_000
ENDINGS = tuple(".!?\"')]}`。！？")
# Scaled inputs are clipped to this, so that a text unlike any in training gets no extreme score.
MAX_DEVIATIONS = 4.0
MIN_SPREAD = 0.1
ROWS_AT_ONCE = 4096
HELD_OUT_ONE_IN = 5
# More votes make a label surer, but say no more about other texts.
MAX_WEIGHT = 5.0
TOLERANCE = 1e-9
DECIMALS = 6


def extract_features(replies: Sequence[Reply], encode: Encode, pinned: Pin) -> Inputs:
    """Return the network's inputs, (replies, 2·size + styles). `encode` gives the vectors of `pinned`.

    They are the response's vector, its elementwise product with the prompt's, and `STYLES`. The prompt's own vector
    is left out, since it is the same on both sides of a comparison.
    """
    prompts, responses = ([reply[side] for reply in replies] for side in (0, 1))
    products = _encode_distinct(prompts, partial(encode_prompts, encode=encode, pinned=pinned))
    vectors = _encode_distinct(responses, encode)
    products *= vectors
    counts = np.log1p(style_features(responses))
    shape = len(replies), len(STYLES) - len(FEATURES) - 1
    wording = np.array([_word_features(*reply) for reply in replies]).reshape(shape)
    similarity = products.sum(axis=1, keepdims=True)
    return np.concatenate([vectors, products, counts, wording, similarity], axis=1, dtype=np.float32)


def _encode_distinct(texts: Sequence[str], encode: Encode) -> Inputs:
    index = {text: at for at, text in enumerate(dict.fromkeys(texts))}
    return encode(list(index))[[index[text] for text in texts]]


def _word_features(prompt: str, response: str) -> tuple[float, ...]:
    """Return the features of `STYLES` from `empty` to `prompt_length`."""
    prompt_words, response_words = (WORD.findall(text[:CHARACTERS_READ].lower()) for text in (prompt, response))
    trigrams = _trigrams(response_words)
    distinct, words = set(trigrams), set(response_words)
    return (
        not response_words,
        (len(trigrams) - len(distinct)) / max(len(trigrams), 1),
        len(distinct.intersection(_trigrams(prompt_words))) / max(len(distinct), 1),
        len(words.intersection(prompt_words)) / max(len(words), 1),
        response.rstrip().endswith(ENDINGS),
        math.log1p(len(prompt)),
    )


def _trigrams(words: list[str]) -> list[tuple[str, ...]]:
    return list(zip(words, words[1:], words[2:], strict=False))


def fit_scaling(inputs: Inputs) -> dict[str, NDArray[Any]]:
    """Return each input's centre and spread. Vectors are only centred, so the prior restrains their many weights."""
    spread = np.ones(inputs.shape[1], np.float32)
    spread[-len(STYLES) :] = np.maximum(inputs[:, -len(STYLES) :].std(axis=0), MIN_SPREAD)
    return {"centre": inputs.mean(axis=0), "spread": spread}


def scaled(arrays: Arrays, inputs: Inputs) -> Inputs:
    values: Inputs = inputs - arrays["centre"]
    values /= arrays["spread"]
    return np.clip(values, -MAX_DEVIATIONS, MAX_DEVIATIONS, out=values)


def member_scores(arrays: Arrays, inputs: Inputs) -> Floats:
    """Return x·linear + tanh(x·hidden + bias)·output for each member of the ensemble, (members, replies)."""
    scores = np.empty((len(arrays["linear"]), len(inputs)))
    for start in range(0, len(inputs), ROWS_AT_ONCE):
        x = scaled(arrays, inputs[start : start + ROWS_AT_ONCE])
        units = np.tanh(x @ arrays["hidden"] + arrays["bias"])
        scores[:, start : start + ROWS_AT_ONCE] = (x @ arrays["linear"] + units @ arrays["output"])[..., 0]
    return scores


def score(arrays: Arrays, inputs: Inputs) -> Floats:
    """Return the mean of the members' scores, (replies,), in natural log-odds."""
    return np.asarray(member_scores(arrays, inputs).mean(axis=0))


@dataclass(frozen=True, eq=False)
class Examples:
    """Comparisons between `replies`, each with the pooled verdict of its votes."""

    replies: Sequence[Reply]
    # One entry per example. `a` and `b` are indices into `replies`.
    a: Ints
    b: Ints
    prompt: Ints  # a hash of the prompt's content
    label: Floats  # A's share of the votes
    weight: Floats
    decisive: Bools  # one side leads, and less than half the weight is on a tie
    share: Floats  # of a separate example: under 1 for the pairs of rankings. `weight` includes it.
    model_labelled: Bools  # judges settled it, and no person voted

    def __len__(self) -> int:
        return len(self.a)

    def take(self, mask: Bools) -> Self:
        """Return some of the examples, over the same replies."""
        return replace(self, **{field.name: getattr(self, field.name)[mask] for field in fields(self)[1:]})

    def trimmed(self) -> Self:
        """Return the examples without the replies that none of them uses."""
        used, index = np.unique(np.concatenate([self.a, self.b]), return_inverse=True)
        return replace(self, replies=[self.replies[at] for at in used], a=index[: len(self)], b=index[len(self) :])

    def logits(self, scores: Floats) -> Floats:
        """Return the log-odds that A wins, (examples,), from scores of (replies,)."""
        return scores[self.a] - scores[self.b]

    def held_out(self, fifth: int = 0) -> Bools:
        """Mark the examples that are not trained on. The prompt alone decides, so every version holds out the same.

        Only the learning curve takes another `fifth` of the prompts.
        """
        return np.asarray(self.prompt % HELD_OUT_ONE_IN == fifth)

    def for_testing(self, fifth: int = 0) -> Bools:
        """Mark the held-out examples that people labelled. A model-labelled one there is used for nothing."""
        return self.held_out(fifth) & ~self.model_labelled


def prompt_hash(text: str) -> int:
    """Hash a prompt's text. Never change this: the gate relies on every version holding out the same prompts."""
    return int(hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:15], 16)


def pool_votes(
    replies: Sequence[Reply], votes: Votes, weight: Floats, by_judges: Bools | bool = False
) -> tuple[Examples, Ints, Ints]:
    """Return the examples, each vote's example, and each vote's orientation: 1 if its A is the example's A, else -1.

    The votes' responses are indices into `replies` and differ, their prompts are hashes, and each weight is above 0.
    A ruling replaces all the other votes of its example. A ranking is a whole vote in each example's label, but its
    examples move together, so they weigh less. A label `by_judges` counts only where no person voted.
    """
    a, b = np.minimum(votes.response_a, votes.response_b), np.maximum(votes.response_a, votes.response_b)
    _, first, example = np.unique(a * len(replies) + b, return_index=True, return_inverse=True)
    orientation, size = np.where(votes.response_a == a, 1, -1), len(first)
    by_people = sum_by(example, weight * np.logical_not(by_judges), size) > 0
    weight, ruling = weight * ~(by_people[example] & by_judges), votes.purpose == RULING
    weight = np.where(
        sum_by(example, ruling, size)[example] > 0, ruling * MAX_WEIGHT, weight * once_per_group(votes, example)
    )
    total = sum_by(example, weight, size)
    advantage = sum_by(example, weight * (votes.soft_labels() - 0.5) * orientation, size) / total
    tied = sum_by(example, weight * (votes.preference == 0), size) / total
    decisive = (np.abs(advantage) > TOLERANCE) & (tied < 0.5 - TOLERANCE)
    label, capped = advantage + 0.5, np.minimum(total, MAX_WEIGHT)
    share = sum_by(example, weight * pair_shares(votes), size) / total
    prompt = votes.prompt[first]
    examples = Examples(replies, a[first], b[first], prompt, label, capped * share, decisive, share, ~by_people)
    return examples, example, orientation


def losses(examples: Examples, logits: Floats) -> Floats:
    """Return each example's Bradley-Terry cross-entropy: ln(1 + e^logit) − label·logit."""
    return np.asarray(np.logaddexp(0, logits) - examples.label * logits)


def correctness(examples: Examples, logits: Floats) -> Floats:
    """Return 1 for each example whose winner has the higher score, and otherwise 0. Equal scores are half right."""
    return np.asarray((np.sign(logits.round(DECIMALS) * (examples.label - 0.5)) + 1) / 2)


def accuracy(examples: Examples, logits: Floats) -> float | None:
    """Return the accuracy on the decisive examples, if there are any."""
    correct = correctness(examples, logits)
    return round(float(correct[examples.decisive].mean()), DECIMALS) if examples.decisive.any() else None


def measure(examples: Examples, logits: Floats) -> dict[str, Any]:
    """Return the accuracy and log loss of `logits`, beside the accuracy of always picking the longer response."""
    lengths = np.array([len(response) for _, response in examples.replies], np.float64)
    loss = np.average(losses(examples, logits), weights=examples.weight) if len(examples) else None
    return {
        "accuracy": accuracy(examples, logits),
        "log_loss": None if loss is None else round(float(loss), DECIMALS),
        "longer_wins": accuracy(examples, examples.logits(lengths)),
        "comparisons": len(examples),
        "decisive": int(examples.decisive.sum()),
        "prompts": len(np.unique(examples.prompt)),
    }


def win_probability(logits: Floats | float) -> Floats:
    """Return sigmoid(logits), through tanh, which cannot overflow."""
    return np.asarray((1 + np.tanh(logits / 2)) / 2)
