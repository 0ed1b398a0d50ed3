"""What the network reads of a prompt and a response."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from learning.encoder.prompts import encode_prompts
from learning.stats.style import FEATURES, style_features

Inputs = NDArray[np.float32]
Encode = Callable[[Sequence[str]], Inputs]
# A prompt and a response.
Reply = tuple[str, str]

STYLES = (*FEATURES, "empty", "repeated", "copied", "on_topic", "finished", "prompt_length", "similarity")
WORD = re.compile(r"\w+")
CHARACTERS_READ = 20_000
ENDINGS = tuple(".!?\"')]}`。！？")


def describe(replies: Sequence[Reply], encode: Encode, *, finds_requests: bool = True) -> Inputs:
    """(replies, 2·size + styles): the response's vector, its product with the prompt's, and `STYLES`.

    The prompt's own vector is left out: it is the same on both sides of a comparison.
    """
    prompts, responses = ([reply[side] for reply in replies] for side in (0, 1))
    asked = _each_once(prompts, partial(encode_prompts, encode=encode) if finds_requests else encode)
    said = _each_once(responses, encode)
    asked *= said
    counts = np.log1p(style_features(responses))
    wording = np.array([_wording(*reply) for reply in replies]).reshape(len(replies), len(STYLES) - len(FEATURES) - 1)
    return np.concatenate([said, asked, counts, wording, asked.sum(axis=1, keepdims=True)], axis=1, dtype=np.float32)


def _each_once(texts: Sequence[str], encode: Encode) -> Inputs:
    place = {text: at for at, text in enumerate(dict.fromkeys(texts))}
    return encode(list(place))[[place[text] for text in texts]]


def _wording(prompt: str, response: str) -> tuple[float, ...]:
    asked, said = (WORD.findall(text[:CHARACTERS_READ].lower()) for text in (prompt, response))
    phrases = _phrases(said)
    distinct, words = set(phrases), set(said)
    return (
        not said,
        (len(phrases) - len(distinct)) / max(len(phrases), 1),
        len(distinct.intersection(_phrases(asked))) / max(len(distinct), 1),
        len(words.intersection(asked)) / max(len(words), 1),
        response.rstrip().endswith(ENDINGS),
        math.log1p(len(prompt)),
    )


def _phrases(words: list[str]) -> list[tuple[str, ...]]:
    return list(zip(words, words[1:], words[2:], strict=False))
