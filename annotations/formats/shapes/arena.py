"""Arena battles: two models' whole conversations, and a verdict on them."""

from collections.abc import Sequence

from annotations.formats.shapes import conversations
from annotations.formats.shapes.flat import Flat
from tiebreak import chat
from tiebreak.chat import Message
from tiebreak.files import values
from tiebreak.files.shapes import Fields, Hints, Sample

CHATS = ("conversation_a", "conversation_b")


class Battles(Flat):
    parts = {**Flat.parts, **{name: (values.bare(name),) for name in CHATS}}

    def __init__(self, sample: Sample, hints: Hints) -> None:
        super().__init__(sample, hints)
        self.name = "arena"

    @classmethod
    def fits(cls, sample: Sample, hints: Hints) -> bool:
        names = set(map(values.bare, sample.names))
        return names.issuperset(map(values.bare, CHATS)) and not hints.mapping.get("response_a")

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        if row.get(CHATS[0]) or row.get(CHATS[1]):
            turns = values.whole_number(row, "turn", 0, 10**6)
            chats = [_judged(chat.read_messages(row.get(name), name), turns) for name in CHATS]
            prompt, a, b = conversations.split_chats(*chats)
            if len(prompt) + len(a) < len(chats[0]) or len(prompt) + len(b) < len(chats[1]):
                self.notes[conversations.SEVERAL_TURNS] += 1
            row |= {"prompt": prompt or row.get("prompt"), "response_a": a, "response_b": b}
        return super().expand(row, flat, record)


def _judged(messages: list[Message], turns: int | None) -> list[Message]:
    """MT-Bench gives both turns even where the vote is on the first."""
    asked = [at for at, message in enumerate(messages) if message["role"] == "user"]
    return messages[: asked[turns]] if turns and turns < len(asked) else messages
