"""Rows with a chosen and a rejected response: TRL's, hh-rlhf's, OpenAI's and LLaMA-Factory's."""

from collections.abc import Sequence
from typing import Any

from annotations.formats.columns import IMAGES, NAMES, find_layout
from annotations.formats.pictures import read_chat
from annotations.formats.shapes import conversations, table
from annotations.formats.shapes.answer_columns import as_chosen_side
from annotations.formats.shapes.table import Table
from tiebreak import chat, values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, Hints, Sample

CHOSEN = (
    *("chosen", "preferredoutput", "chosenresponse", "responsechosen", "chosentext", "winningresponse"),
    *("chosenmessages", "chosenconversation"),
)
REJECTED = (
    *("rejected", "nonpreferredoutput", "rejectedresponse", "responserejected", "rejectedtext", "losingresponse"),
    *("rejectedmessages", "rejectedconversation"),
)
# Where only the rejected response has a column of its own, as in ms-swift's files, one of these has the chosen one.
UNMARKED = ("response", "messages", "conversations")
SCORES = ("score{}", "{}score", "rating{}", "{}rating", "{}avgrating", "{}reward", "reward{}")
# The least gap between two scores, as a share of the higher one, for a plain and for a strong preference.
GAPS = (0.15, 0.35)
EQUAL_SCORES = "The chosen and the rejected response have equal scores, so the row is a tie"
LOWER_SCORE = "The chosen response has the lower score. It still wins, and the scores were not used"
SHARED_START = "There is no prompt column, so the prompt is the start that both texts share"


class ChosenRejected(Table):
    parts = {
        **Table.parts,
        "input": ("conversations", "input", "context", "messages"),
        "chosen": (*CHOSEN, "response"),
        "rejected": REJECTED,
        "tie": ("tie", *NAMES["tie"]),
        "images_a": tuple(f"chosen{name}" for name in IMAGES),
        "images_b": tuple(f"rejected{name}" for name in IMAGES),
        "chosen_model": ("chosenmodel", "modelchosen", "chosenmodelname"),
        "rejected_model": ("rejectedmodel", "modelrejected", "rejectedmodelname"),
        **{f"{side}_score": tuple(name.format(side) for name in SCORES) for side in ("chosen", "rejected")},
    }
    supplied = ("winner", "loser", "preference", "response_a", "response_b", "responses", "model_a", "model_b")

    def __init__(self, sample: Sample, hints: Hints) -> None:
        super().__init__(sample, hints)
        self.name = self._dialect(self.pick(self.examples[0]))

    @classmethod
    def fits(cls, sample: Sample, hints: Hints) -> bool:
        if hints.mapping.get("chosen") or hints.mapping.get("rejected"):
            return True
        names, flat = set(map(values.bare, sample.names)), find_layout(sample.names).columns
        sided = hints.mapping.get("response_a") or ("response_a" in flat and flat.keys() & {"winner", "preference"})
        chosen = CHOSEN if "response_a" in flat else (*CHOSEN, *UNMARKED)
        return not sided and not names.isdisjoint(chosen) and not names.isdisjoint(REJECTED)

    def _dialect(self, row: Fields) -> str:
        if self.cells:
            table.decode_cells(row)
        spelled = {name: values.bare(column) for name, column in self.columns.items()}
        if spelled.get("chosen") == "preferredoutput":
            return "openai-dpo"
        if "chosen" not in spelled or spelled["chosen"] in UNMARKED:
            return "ms-swift"
        if spelled.get("input") == "conversations" or spelled.get("prompt") == "instruction":
            return "llama-factory"
        if "prompt" not in row and "input" not in row:
            return "hh-rlhf" if conversations.is_transcript(row.get("chosen")) else "trl-implicit"
        return "trl-conversational" if isinstance(row.get("chosen"), list) else "trl-standard"

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        if "chosen" not in self.columns and isinstance(row.get("prompt"), list):
            row["chosen"] = row.pop("prompt")
        if isinstance(row.get("input"), dict) and not row.get("tools"):
            row["tools"] = row["input"].get("tools")
        for name in ("chosen", "rejected"):
            if row.get(name) is None:
                raise BadInput(f'{name} is missing; an empty response is ""')
        prompt, a, b = self._split(row)
        sides = {"model_a": row.get("chosen_model"), "model_b": row.get("rejected_model")}
        # The winner comes first whatever its annotator saw.
        vote = {"winner": "a", "shown_left": "unknown"} | self._graded(row)
        if "rewritten" in row:
            vote["rewritten"] = as_chosen_side(row["rewritten"])
        return [sides | row | vote | {"prompt": prompt, "response_a": a, "response_b": b}]

    def key_of(self, column: str) -> str:
        # Our `reward` export works it out from the votes.
        return "" if column == "margin" else super().key_of(column)

    def _graded(self, row: Fields) -> Fields:
        """Return what the row's scores add to its vote. They may be on any scale, so only their ratio is used."""
        if "chosen_score" not in row:
            return {}
        try:
            high, low = (values.number(row, f"{side}_score", -(10**12), 10**12) for side in ("chosen", "rejected"))
        except BadInput:
            self.notes["A score is not a number, so the chosen response wins with no grade"] += 1
            return {}
        if high is None or low is None:
            return {}
        if high <= low:
            self.notes[EQUAL_SCORES if high == low else LOWER_SCORE] += 1
            return {"winner": "tie"} if high == low else {}
        # A scale that goes below zero, such as a reward model's, gives its ratios no meaning.
        return {"preference": 1 + sum((high - low) / high >= gap for gap in GAPS)} if low >= 0 else {}

    def _split(self, row: Fields) -> tuple[Any, Any, Any]:
        prompt, a, b = row.get("prompt"), row["chosen"], row["rejected"]
        if isinstance(a, list) and (isinstance(b, list) or len(a) > 1 or "chosen" not in self.columns):
            start, a, b = conversations.split_chats(*_chats(a, b))
            if not start:
                return prompt, a, b
            before = read_chat(prompt, "prompt") if prompt and isinstance(prompt, list) else []
            if (
                prompt
                and isinstance(prompt, str)
                and start[0]["role"] == "assistant"
                and chat.last_user_turn(start) is None
            ):
                before = [chat.Message(role="user", content=prompt)]
            # Some files repeat the prompt at the start of each conversation.
            return start if before[:1] == start[:1] or before[-1:] == start[-1:] else [*before, *start], a, b
        if conversations.is_transcript(a) and conversations.is_transcript(b) and _opens(prompt, a):
            return conversations.split_transcripts(a, b)
        if "prompt" not in row and isinstance(a, str) and isinstance(b, str):
            prompt, a, b = conversations.split_texts(a, b)
            if prompt:
                self.notes[SHARED_START] += 1
        return prompt, a, b


def _chats(chosen: list[Any], rejected: Any) -> tuple[list[chat.Message], list[chat.Message]]:
    """Read both sides. Where only the chosen one is a whole chat, the other answers its last question."""
    if not isinstance(rejected, list):
        rejected = [rejected if isinstance(rejected, dict) else {"content": rejected}]
    a, b = read_chat(chosen, "chosen", "assistant"), read_chat(rejected, "rejected", "assistant")
    asked = [at for at, message in enumerate(a, 1) if message["role"] == "user"]
    return (a, a[: asked[-1]] + b) if asked and a[0]["role"] != "assistant" == b[0]["role"] else (a, b)


def _opens(prompt: Any, transcript: str) -> bool:
    return not prompt or (isinstance(prompt, str) and prompt.strip() in transcript)
