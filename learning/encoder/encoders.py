"""Texts to vectors of length 1. It imports no Django, and loads a model only when asked for one."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tiebreak.errors import BadInput
from tiebreak.text import shorten

Vectors = NDArray[np.float32]

DEFAULT = "Xenova/all-MiniLM-L6-v2"
LEXICAL = "lexical"
TOKENIZER, NETWORK = "tokenizer.json", "onnx/model.onnx"
MAX_TOKENS = 256
# Far more than MAX_TOKENS tokens, so the tokenizer never works through text that is then cut.
MAX_CHARACTERS = 4000
TOKENS_PER_BATCH = 1024


class Encoder(Protocol):
    size: int

    def encode(self, texts: Sequence[str]) -> Vectors:
        """(texts, size). A text with nothing to go on may give zeros."""


def configured_encoder() -> str:
    """The name for new versions. A stored version is always served with the encoder that it records."""
    name = os.environ.get("TIEBREAK_ENCODER", "").strip() or DEFAULT
    return str(Path(name).resolve()) if name != LEXICAL and Path(name).is_dir() else name


@cache
def load_encoder(name: str) -> Encoder:
    return LexicalEncoder() if name == LEXICAL else OnnxEncoder(name)


def unit(vectors: NDArray[np.floating]) -> Vectors:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12), np.float32)


class LexicalEncoder:
    """Hashed words and word pairs. It needs no download."""

    size = 1024

    def __init__(self) -> None:
        from sklearn.feature_extraction.text import HashingVectorizer

        self.hasher = HashingVectorizer(
            n_features=self.size, ngram_range=(1, 2), token_pattern=r"[^\W_]+", norm=None, dtype=np.float32
        )

    def encode(self, texts: Sequence[str]) -> Vectors:
        if not len(texts):
            return np.zeros((0, self.size), np.float32)
        counts = self.hasher.transform(text[:MAX_CHARACTERS] for text in texts)
        counts.data = np.sign(counts.data) * np.log1p(np.abs(counts.data))
        return unit(counts.toarray())


class OnnxEncoder:
    """A transformer's last layer, averaged over the tokens."""

    def __init__(self, name: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        # Spinning threads would take the processor from the web server.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            tokenizer = Tokenizer.from_file(_model_file(name, TOKENIZER))
            self.session = onnxruntime.InferenceSession(_model_file(name, NETWORK, "model.onnx"), options)
        except Exception as error:  # The hub, the tokenizer and the runtime each have their own kinds.
            raise BadInput(
                f"Cannot load the encoder {name!r}: {shorten(error, 200)}. Set TIEBREAK_ENCODER to a model or folder "
                "with tokenizer.json and onnx/model.onnx, or train with TIEBREAK_ENCODER=lexical, which needs none."
            ) from error
        tokenizer.padding, tokenizer.truncation = None, Truncation(MAX_TOKENS)
        self.tokenizer = tokenizer.compile()
        self.inputs = [one.name for one in self.session.get_inputs()]
        self.size = int(self._run([self.tokenizer.encode("size").ids]).shape[1])

    def encode(self, texts: Sequence[str]) -> Vectors:
        tokens = [one.ids for one in self.tokenizer.encode_batch([text[:MAX_CHARACTERS] for text in texts])]
        # Longest first and in batches of like length, so that little is padding.
        order = sorted(range(len(tokens)), key=lambda at: -len(tokens[at]))
        vectors, start = np.empty((len(tokens), self.size), np.float32), 0
        while start < len(order):
            batch = order[start : start + max(1, TOKENS_PER_BATCH // max(1, len(tokens[order[start]])))]
            vectors[batch] = self._run([tokens[at] for at in batch])
            start += len(batch)
        return vectors

    def _run(self, tokens: list[list[int]]) -> Vectors:
        ids, mask = np.zeros((2, len(tokens), max(1, *map(len, tokens))), np.int64)
        for row, one in enumerate(tokens):
            ids[row, : len(one)], mask[row, : len(one)] = one, 1
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self.session.run(None, {name: given[name] for name in self.inputs})[0]
        return unit(np.einsum("bt,btd->bd", mask.astype(np.float32), states))


def needs_download(name: str) -> bool:
    """Raises ValueError if `name` is no folder and could be no model's name."""
    if name == LEXICAL or Path(name).is_dir():
        return False
    from huggingface_hub import try_to_load_from_cache

    return not all(isinstance(try_to_load_from_cache(name, place), str) for place in (TOKENIZER, NETWORK))


def _model_file(name: str, *places: str) -> str:
    if Path(name).is_dir():
        paths = [Path(name) / place for place in places]
        return str(next((path for path in paths if path.exists()), paths[0]))
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # A copy at hand is used as it is: a stored version needs the very weights that it was trained on.
    cached = try_to_load_from_cache(name, places[0])
    return cached if isinstance(cached, str) else hf_hub_download(name, places[0])
