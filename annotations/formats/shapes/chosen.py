"""Rows with a chosen and a rejected response: TRL's, hh-rlhf's, OpenAI's and LLaMA-Factory's."""

from collections.abc import Sequence
from typing import Any

from annotations.formats.columns import NAMES, find_layout
from annotations.formats.shapes import cells, conversations
from annotations.formats.shapes.table import Table
from tiebreak import chat
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.shapes import Fields, Hints, Sample

CHOSEN = ("chosen", "preferredoutput", "chosenresponse", "responsechosen", "chosentext", "winningresponse")
REJECTED = ("rejected", "nonpreferredoutput", "rejectedresponse", "responserejected", "rejectedtext", "losingresponse")
SHARED_START = "There is no prompt column, so the prompt is the start that both texts share"


class ChosenFirst(Table):
    parts = {
        **Table.parts,
        "input": ("conversations", "input", "context", "messages"),
        "chosen": CHOSEN,
        "rejected": REJECTED,
        "tie": ("tie", *NAMES["tie"]),
        "chosen_model": ("chosenmodel", "modelchosen", "chosenmodelname"),
        "rejected_model": ("rejectedmodel", "modelrejected", "rejectedmodelname"),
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
        return not sided and not names.isdisjoint(CHOSEN) and not names.isdisjoint(REJECTED)

    def _dialect(self, row: Fields) -> str:
        if self.cells:
            cells.decode(row)
        spelled = {name: values.bare(column) for name, column in self.columns.items()}
        if spelled.get("chosen") == "preferredoutput":
            return "openai-dpo"
        if spelled.get("input") == "conversations" or spelled.get("prompt") == "instruction":
            return "llama-factory"
        if "prompt" not in row and "input" not in row:
            return "hh-rlhf" if conversations.is_transcript(row.get("chosen")) else "trl-implicit"
        return "trl-conversational" if isinstance(row.get("chosen"), list) else "trl-standard"

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        for name in ("chosen", "rejected"):
            if row.get(name) is None:
                raise BadInput(f'{name} is missing; an empty response is ""')
        prompt, a, b = self._split(row)
        sides = {"model_a": row.get("chosen_model"), "model_b": row.get("rejected_model")}
        # The winner comes first whatever its annotator saw.
        vote = {"winner": "a", "shown_left": "unknown"}
        return [sides | row | vote | {"prompt": prompt, "response_a": a, "response_b": b}]

    def _split(self, row: Fields) -> tuple[Any, Any, Any]:
        prompt, a, b = row.get("prompt"), row["chosen"], row["rejected"]
        if isinstance(a, list) and isinstance(b, list):
            chats = (chat.read_messages(row[name], name, default_role="assistant") for name in ("chosen", "rejected"))
            start, a, b = conversations.split_chats(*chats)
            before = chat.read_messages(prompt, "prompt") if prompt and isinstance(prompt, list) else []
            if not start:
                return prompt, a, b
            # Some files repeat the prompt at the start of each conversation.
            return start if before[:1] == start[:1] or before[-1:] == start[-1:] else [*before, *start], a, b
        if conversations.is_transcript(a) and conversations.is_transcript(b) and _opens(prompt, a):
            return conversations.split_transcripts(a, b)
        if "prompt" not in row and isinstance(a, str) and isinstance(b, str):
            prompt, a, b = conversations.split_texts(a, b)
            if prompt:
                self.notes[SHARED_START] += 1
        return prompt, a, b


def _opens(prompt: Any, transcript: str) -> bool:
    return not prompt or (isinstance(prompt, str) and prompt.strip() in transcript)
