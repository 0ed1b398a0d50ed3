"""Remembers erased texts by their hashes, and finds them again in the rows that imports bring.

Only the hash is stored, but a row that holds the text reveals it, so the row can be treated just as the erasure
treated the stored ones. To avoid hashing at every offset, each erasure also keeps an anchor: a short hash of the
text's first bytes.
"""

import hashlib
import json
import re
import secrets
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiebreak.files.models import Erasure
from tiebreak.projects.models import Project
from tiebreak.projects.text_places import Needle

# An anchor has enough bits to rule out nearly every offset, and too few to give the bytes away.
ANCHOR_BYTES, ANCHOR_BITS = 8, 16
MULTIPLIER = 0x9E3779B97F4A7C15
JSON_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
# Letters that a search without case takes for one another, and `lower` does not.
SAME_LETTERS = {"İ": "I", "ı": "I", "ſ": "S", "Σ": "σ", "ς": "σ"}


class Erasures:
    """A project's erasures, as they were when this was made. It is false if there are none."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.stored = list(Erasure.objects.filter(project=project.pk).order_by("pk")) if project.pk else []
        self.salt = self.stored[0].salt if self.stored else secrets.token_hex(16)
        self.by_digest: dict[str, list[Erasure]] = defaultdict(list)
        # By the bytes in an anchor: whether each anchor is in use, and the lengths of the texts that have it.
        self.in_use: dict[int, NDArray[np.bool_]] = defaultdict(lambda: np.zeros(1 << ANCHOR_BITS, bool))
        self.lengths: dict[tuple[int, int], set[int]] = defaultdict(set)
        # For the erasures whose texts have been seen again.
        self.needles: dict[Erasure, Needle] = {}
        for one in self.stored:
            width = min(one.length, ANCHOR_BYTES)
            self.by_digest[one.digest].append(one)
            self.in_use[width][one.anchor] = True
            self.lengths[width, one.anchor].add(one.length)

    def __bool__(self) -> bool:
        return bool(self.stored)

    def remember(self, text: str, replacement: str | None, scope: Erasure.Scope) -> None:
        folded = _folded(text)
        known = {
            "digest": self._digest(folded),
            "length": len(folded),
            "anchor": _anchors(folded, ANCHOR_BYTES)[0],
        }
        Erasure.objects.create(project=self.project, scope=scope, salt=self.salt, replacement=replacement, **known)

    def allow(self, replacement: str) -> None:
        """Stop looking for the texts that a curator is writing back, such as to reverse a replacement."""
        again = [one.pk for one in self._search([replacement]) if self.needles[one].pattern.search(replacement)]
        Erasure.objects.filter(pk__in=again).delete()

    def found_in(self, read: Callable[[], Iterable[Any]]) -> Iterator[tuple[Erasure, Needle]]:
        """Yield, oldest first, those whose texts may be among the values. `read` is called again after each."""
        last = 0
        while self.stored and (later := [one for one in self._search(read()) if one.pk > last]):
            erasure = min(later, key=lambda one: one.pk)
            yield erasure, self.needles[erasure]
            last = erasure.pk

    def scrub(self, value: Any) -> Any:
        """Return a text or any JSON value, such as an import's report, without the erased texts."""
        if self.stored:
            self._search([json.dumps(value, ensure_ascii=False, default=str)])
        for needle in self.needles.values():
            value = needle.scrub(value)
        return value

    def pseudonym(self, name: str) -> str:
        """Return what stands for a name that holds an erased text. It is the same whenever that name comes."""
        return f"anonymous-{self._digest(b'name ' + name.encode())[:10]}"

    def _search(self, values: Iterable[Any]) -> list[Erasure]:
        spellings = ["\0".join(value for value in values if isinstance(value, str))]
        # Columns hold JSON, and a tool call's arguments are JSON inside that.
        while len(spellings) < 3 and "\\" in spellings[-1]:
            spellings.append(JSON_ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), spellings[-1]))
        folded, found = _folded("\0".join(spellings)), []
        for width, in_use in self.in_use.items() if folded else ():
            anchors = _anchors(folded, width)
            for start in in_use[anchors].nonzero()[0].tolist():
                for length in self.lengths[width, anchors[start]]:
                    text = folded[start : start + length]
                    found += [(one, text) for one in self.by_digest.get(self._digest(text), ())]
        for one, text in found:
            if one not in self.needles:
                self.needles[one] = Needle(text.decode(), one.replacement, whole=one.scope != Erasure.Scope.TEXT)
        return [one for one, _ in found]

    def _digest(self, text: bytes) -> str:
        return hashlib.blake2b(text, digest_size=16, salt=bytes.fromhex(self.salt)).hexdigest()


def _folded(text: str) -> bytes:
    """Spell a text in one way, whatever its case, white space and accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)
        for letter, same in SAME_LETTERS.items():
            text = text.replace(letter, same)
    return " ".join(text.lower().split()).encode(errors="replace")


def _anchors(folded: bytes, width: int) -> NDArray[np.uint64]:
    """Hash the `width` bytes that start at each offset."""
    words: NDArray[np.uint64] = np.ndarray(len(folded), "<u8", folded + bytes(ANCHOR_BYTES), strides=(1,))
    return ((words & np.uint64(256**width - 1)) * np.uint64(MULTIPLIER)) >> np.uint64(64 - ANCHOR_BITS)
