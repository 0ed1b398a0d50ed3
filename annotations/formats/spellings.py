"""Names and prompts that are nearly the same, as pasting and typing leave them.

Full-width letters and no-break spaces make no new name or prompt. Names that differ in case or punctuation may be
meant to, so they stay apart and get a note.
"""

import re
import string
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from annotations.formats.rows import PromptRow, Row
from annotations.keys import prompt_key
from tiebreak.text import shorten

FULL_WIDTH = 0xFEE0
SPACES = dict.fromkeys(map(ord, "\u00a0\u2007\u202f\u3000"), " ")
# Full-width punctuation is ordinary in Chinese and Japanese prose, so only a name loses it.
IN_PROMPTS = SPACES | {ord(plain) + FULL_WIDTH: plain for plain in string.ascii_letters + string.digits}
IN_NAMES = {
    **IN_PROMPTS,
    **{ord(plain) + FULL_WIDTH: plain for plain in string.punctuation},
    **dict.fromkeys(map(ord, "\u2010\u2011"), "-"),
    **dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"), ""),
}
ODD_IN_PROMPTS = re.compile(f"[{''.join(map(chr, IN_PROMPTS))}]")
SEPARATORS = re.compile(r"[\s_\-\u2012-\u2015]+")
STRAY_MARKS = ".,;:!?'\"`*\u2018\u2019\u201c\u201d\u3002"
GROUPS_NAMED = 10
# How a note on annotators begins, for those who must not show their names.
ON_ANNOTATORS = "These annotators"
RESPELLED_NAME = "A name had full-width or invisible characters, and was read without them"
RESPELLED_PROMPT = "A prompt differed from another only in full-width letters or no-break spaces, and was read as that"


def plain_name(name: str) -> str:
    return name if name.isascii() else name.translate(IN_NAMES).strip() or name


def near_names(names: Collection[str], others: Iterable[str] = ()) -> list[list[str]]:
    """Group the names that differ only in case, separators or stray marks. Each group has one of `names`."""
    groups = defaultdict(list)
    for name in sorted({*names, *others}):
        groups[SEPARATORS.sub("", plain_name(name).casefold()).strip(STRAY_MARKS)].append(name)
    return [group for gist, group in groups.items() if gist and group[1:] and any(name in names for name in group)]


def near_note(what: str, groups: Sequence[Sequence[str]]) -> list[str]:
    """Give the note, if any, on groups of "models" or "annotators"."""
    named = (" and ".join(repr(shorten(name)) for name in group) for group in islice(groups, GROUPS_NAMED))
    listed = "; ".join(named) + ("; …" if groups[GROUPS_NAMED:] else "")
    return [f"These {what} differ only in case or punctuation, and are counted apart: {listed}."] if groups else []


class Names:
    """Reads the models, or the annotators, of some rows.

    `stored` maps a project's spellings to today's names. `keeps` picks other spellings that must stay as they are.
    """

    def __init__(self, stored: Mapping[str, str] | None = None, keeps: Callable[[str], bool] = lambda _: False) -> None:
        self.stored, self.keeps = stored or {}, keeps
        self.by_plain = {plain_name(spelling): name for spelling, name in self.stored.items()}
        # What each spelling in the rows is read as.
        self.read = {"": ""}

    def of(self, given: str) -> str:
        if (name := self.read.get(given)) is None:
            plain = plain_name(given)
            if given in self.stored or (plain != given and self.keeps(given)):
                name = given
            else:
                name = plain if plain in self.stored else self.by_plain.get(plain, plain)
            self.read[given] = name
        return name

    def near(self) -> list[list[str]]:
        return near_names({self.stored.get(name, name) for name in self.read.values()}, self.stored.values())


def respell_names(row: Row, model: Callable[[str], str], annotator: Callable[[str], str]) -> bool:
    """Give a row's names their usual spellings, and tell whether any changed."""
    changed = False
    for one in row.responses:
        if (name := model(one.model)) != one.model:
            one.model, changed = name, True
    if changed:
        row.rekey()
    if (vote := row.vote) and (name := annotator(vote.annotator)) != vote.annotator:
        vote.annotator, changed = name, True
    return changed


class Prompts:
    """Reads a prompt as the spelling of it that came first. Its text is never changed otherwise."""

    def __init__(self) -> None:
        # The first unusual spelling of each prompt, by the key of its plain one.
        self.odd: dict[str, PromptRow] = {}

    def respell(self, rows: Sequence[Row], stored: Callable[[Collection[str]], Collection[str]]) -> int:
        """Change the rows in place, and count those changed. `stored` picks the keys that earlier rows have brought."""
        plain = [plain_prompt(row.prompt) for row in rows]
        if not self.odd and all(one is row.prompt for one, row in zip(plain, rows, strict=True)):
            return 0
        known, changed = set(stored({*(one.key for one in plain), *(row.prompt.key for row in rows)})), 0
        for row, usual in zip(rows, plain, strict=True):
            own = row.prompt
            first = own if own.key in known else usual if usual.key in known else self.odd.get(usual.key, own)
            if first.key != usual.key:
                self.odd.setdefault(usual.key, first)
            known.add(first.key)
            if first.key != own.key:
                own.text, own.chat = first.text, first.chat
                row.rekey()
                changed += 1
        return changed


def plain_prompt(prompt: PromptRow) -> PromptRow:
    whole = prompt.chat or prompt.text
    if whole.isascii() or not ODD_IN_PROMPTS.search(whole):
        return prompt
    text, chat = prompt.text.translate(IN_PROMPTS), prompt.chat.translate(IN_PROMPTS)
    return replace(prompt, key=prompt_key(text, chat, "", prompt.tools), text=text, chat=chat)
