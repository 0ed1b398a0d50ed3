"""Text encoders, which turn texts into unit vectors. This imports no Django, and loads a model only on first use."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Protocol

import mmh3
import numpy as np
from numpy.typing import NDArray

from tiebreak.errors import BadInput
from tiebreak.extras import OTHER_LANGUAGES
from tiebreak.text import shorten

Vectors = NDArray[np.float32]

DEFAULT = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LEXICAL = "lexical"
DEFAULT_FOR_IMAGES = "facebook/dinov2-small"
# The default models' commits on the Hugging Face Hub, and the lexical encoder's version.
REVISIONS = {
    DEFAULT: "751bff37182d3f1213fa05d7196b954e230abad9",
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    DEFAULT_FOR_IMAGES: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    LEXICAL: "1",
}
WORD = re.compile(r"[^\W_]+")
TOKENIZER, NETWORK = "tokenizer.json", "onnx/model.onnx"
# MULTILINGUAL is run from these instead of NETWORK.
BERT_FILES = ("config.json", "model.safetensors")
# The most tokens that are read at each end of a text.
MAX_TOKENS = 256
# Far more than MAX_TOKENS tokens, so the tokenizer never works through text that is then cut.
MAX_CHARACTERS = 4000
TOKENS_PER_BATCH = 1024
REMEDY = (
    "Set TIEBREAK_ENCODER to a model or folder with tokenizer.json and onnx/model.onnx, or train with "
    "TIEBREAK_ENCODER=lexical, which needs none."
)


class Pin(NamedTuple):
    """An encoder at an exact revision, so that equal pins give equal vectors.

    The revision is a commit on the Hub, or the hash of a folder's files. Versions that release 0.1.0 trained have
    none. They learned from the start of each text alone, so that is all that their encoder reads.
    """

    name: str
    revision: str

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @property
    def reads_ends(self) -> bool:
        """Tell whether it reads both ends of a long text, and looks for the request in a long prompt."""
        return bool(self.revision)

    def visible(self, text: str) -> str:
        """Return the part of a text that its vector depends on."""
        if not self.reads_ends:
            return text[:MAX_CHARACTERS]
        return text if len(text) <= 2 * MAX_CHARACTERS else text[:MAX_CHARACTERS] + text[-MAX_CHARACTERS:]


class Encoder(Protocol):
    size: int

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Return a vector for each text, (texts, size). A text without words may give zeros."""


def requested_pin(name: str = "") -> Pin:
    """Parse `NAME` or `NAME@REVISION`, by default TIEBREAK_ENCODER. Unlike `pin`, it looks up no revision."""
    name = name or os.environ.get("TIEBREAK_ENCODER", "").strip() or DEFAULT
    if name not in REVISIONS and Path(name).is_dir():
        return Pin(str(Path(name).resolve()), "")
    model, _, revision = name.rpartition("@")
    return Pin(model, revision) if model else Pin(name, REVISIONS.get(name, ""))


def pin(name: str = "") -> Pin:
    """Return the encoder for a new version, at the revision that its name stands for today."""
    found = requested_pin(name)
    with loading_errors(found.name, REMEDY):
        return exact_pin(found, _files)


def exact_pin(requested: Pin, files: Callable[[Pin], Sequence[str]]) -> Pin:
    """Look up today's revision. `files` gives the paths of a model's files, of which the first lies at its top."""
    if requested in REVISIONS.items():
        return requested
    if Path(requested.name).is_dir():
        return Pin(requested.name, _digest(files(requested)))
    # The Hub's cache keeps each file in a folder that is named after its commit.
    return Pin(requested.name, Path(files(requested)[0]).parent.name)


def check_unchanged(pinned: Pin, files: Sequence[str]) -> None:
    """Raise ValueError if the encoder is a folder whose files are not those that were pinned."""
    if Path(pinned.name).is_dir() and pinned.revision not in ("", _digest(files)):
        raise ValueError("its files have changed since training; put them back, and give new ones a new folder")


@cache
def load_encoder(pinned: Pin) -> Encoder:
    if pinned.name == LEXICAL:
        return LexicalEncoder(pinned)
    if pinned.name == MULTILINGUAL:
        OTHER_LANGUAGES.require()
    with loading_errors(pinned.name, REMEDY):
        return TransformerEncoder(pinned)


def normalise(vectors: NDArray[np.floating]) -> Vectors:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12), np.float32)


class LexicalEncoder:
    """Hashed counts of words and word pairs. It needs no download.

    A term's MurmurHash3 gives its place and its sign, so that collisions tend to cancel (Weinberger et al. 2009).
    """

    size = 1024

    def __init__(self, pinned: Pin) -> None:
        self.pinned = pinned

    def encode(self, texts: Sequence[str]) -> Vectors:
        counts = np.zeros((len(texts), self.size), np.float32)
        for at, text in enumerate(texts):
            words = WORD.findall(self.pinned.visible(text).lower())
            hashes = np.fromiter(map(mmh3.hash, [*words, *map(" ".join, pairwise(words))]), np.int64)
            counts[at] = np.bincount(np.abs(hashes) % self.size, np.where(hashes < 0, -1, 1), self.size)
        return normalise(np.sign(counts) * np.log1p(np.abs(counts)))


class OnnxNetwork:
    def __init__(self, path: str) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Spinning threads would take the processor from the web server.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(path, options)
        self.inputs = [one.name for one in self.session.get_inputs()]

    def __call__(self, ids: NDArray[np.int64], mask: NDArray[np.int64]) -> Vectors:
        """Return the last layer, (texts, tokens, size), for `ids` and `mask` of (texts, tokens)."""
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        return np.asarray(self.session.run(None, {name: given[name] for name in self.inputs})[0])


class TransformerEncoder:
    """A transformer's last layer, averaged over a text's first and last tokens."""

    def __init__(self, pinned: Pin) -> None:
        from tokenizers import Tokenizer

        self.network: Callable[[NDArray[np.int64], NDArray[np.int64]], Vectors]
        if pinned.name == MULTILINGUAL:
            from learning.encoder.transformer import Bert

            files = _files(pinned)
            self.network = Bert(*files[1:])
        else:
            check_unchanged(pinned, files := _files(pinned))
            self.network = OnnxNetwork(files[1])
        tokenizer = Tokenizer.from_file(files[0])
        tokenizer.padding, tokenizer.truncation = None, None
        self.pinned, self.tokenizer = pinned, tokenizer.compile()
        self.size = int(self._run(self._windows("size")).shape[1])

    def encode(self, texts: Sequence[str]) -> Vectors:
        # Longest first and in batches of similar length, so that little is padding.
        windows = [(window, at) for at, text in enumerate(texts) for window in self._windows(text)]
        windows.sort(key=lambda window: -len(window[0]))
        sums, start = np.zeros((len(texts), self.size), np.float32), 0
        while start < len(windows):
            batch = windows[start : start + max(1, TOKENS_PER_BATCH // max(1, len(windows[start][0])))]
            np.add.at(sums, [at for _, at in batch], self._run([tokens for tokens, _ in batch]))
            start += len(batch)
        return normalise(sums)

    def _windows(self, text: str) -> list[list[int]]:
        """Return a text's first tokens and, if it has more, its last tokens as a second window."""
        from tokenizers import Truncation

        text = self.pinned.visible(text)
        whole = self.tokenizer.encode(text).ids
        if len(whole) <= MAX_TOKENS:
            return [whole]
        cuts = [Truncation(MAX_TOKENS)]
        if self.pinned.reads_ends:
            special_tokens = len(self.tokenizer.encode("").ids)
            cuts.append(Truncation(min(len(whole) - MAX_TOKENS + special_tokens, MAX_TOKENS), direction="left"))
        return [self.tokenizer.encode(text, truncation=cut).ids for cut in cuts]

    def _run(self, tokens: list[list[int]]) -> Vectors:
        """Return the sum of each window's token states, (windows, size)."""
        ids, mask = np.zeros((2, len(tokens), max(1, *map(len, tokens))), np.int64)
        for row, one in enumerate(tokens):
            ids[row, : len(one)], mask[row, : len(one)] = one, 1
        return np.asarray(np.einsum("bt,btd->bd", mask.astype(np.float32), self.network(ids, mask)))


def needs_download(pinned: Pin) -> bool:
    """Tell whether a file is missing from the cache. Raises ValueError if the name can be no folder or model."""
    if pinned.name == LEXICAL or Path(pinned.name).is_dir():
        return False
    return not all(_cached_file(pinned, filename) for filename in _hub_names(pinned))


@contextmanager
def loading_errors(name: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub, the tokenizer and the runtime each raise their own exceptions.
        raise BadInput(f"Cannot load the encoder {name!r}: {shorten(error, 200)}. {remedy}") from error


def _hub_names(pinned: Pin) -> tuple[str, ...]:
    return (TOKENIZER, *BERT_FILES) if pinned.name == MULTILINGUAL else (TOKENIZER, NETWORK)


def _files(pinned: Pin) -> tuple[str, ...]:
    """Return the paths of the tokenizer and the network."""
    if (folder := Path(pinned.name)).is_dir():
        return str(folder / TOKENIZER), str(folder / (NETWORK if (folder / NETWORK).exists() else "model.onnx"))
    return tuple(hub_file(pinned, name) for name in _hub_names(pinned))


def _digest(paths: Sequence[str]) -> str:
    digests = []
    for path in paths:
        with Path(path).open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest()[:20])
    return "".join(digests)


def hub_file(pinned: Pin, filename: str) -> str:
    """Return the path of a Hub file. A cached copy is used unchecked, so serving never waits for the network."""
    from huggingface_hub import hf_hub_download

    revision = pinned.revision or REVISIONS.get(pinned.name)
    return _cached_file(pinned, filename) or hf_hub_download(pinned.name, filename, revision=revision)


def _cached_file(pinned: Pin, filename: str) -> str | None:
    """Return the path of a cached file, if any. Without a revision, try the main branch and then the default's."""
    from huggingface_hub import try_to_load_from_cache

    revisions = [pinned.revision] if pinned.revision else ["main", REVISIONS.get(pinned.name)]
    found = (try_to_load_from_cache(pinned.name, filename, revision=revision) for revision in revisions)
    return next((path for path in found if isinstance(path, str)), None)
