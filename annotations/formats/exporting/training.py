"""The formats that trainers read. They are made from the consensus, so trust has already weighed every vote."""

from collections.abc import Callable, Iterator

from annotations.formats.exporting import consensus
from annotations.formats.exporting.messages import Texts, as_text
from annotations.formats.exporting.registry import Format, Source
from annotations.formats.exporting.selection import Item, Selection, as_chat
from tiebreak.chat import plain_text
from tiebreak.files.writing import Columns, Row

STRINGS = dict.fromkeys(("prompt", "chosen", "rejected"), "string")


def strength(margin: float) -> int:
    """The nearest of slightly, plainly and strongly."""
    return max(1, int(abs(margin) + 0.5))


def _each_pair(shape: Callable[[consensus.Pair], Row]) -> Source:
    def items(texts: Texts, selection: Selection) -> Iterator[Item]:
        for pair in consensus.pairs(texts.project, selection):
            yield Item(shape(pair), pair.prompt, strength(pair.margin))

    return items


def _strings(pair: consensus.Pair) -> Row:
    return {"prompt": as_text(pair.prompt), "chosen": plain_text(pair.chosen), "rejected": plain_text(pair.rejected)}


def _chat(pair: consensus.Pair) -> Row:
    return {"prompt": as_chat(pair.prompt), "chosen": [pair.chosen], "rejected": [pair.rejected]}


def _openai(pair: consensus.Pair) -> Row:
    messages = as_chat(pair.prompt)
    return {"input": {"messages": messages}, "preferred_output": [pair.chosen], "non_preferred_output": [pair.rejected]}


def _openai_columns(texts: Texts) -> Columns:
    messages = [texts.message_type]
    return {"input": {"messages": messages}, "preferred_output": messages, "non_preferred_output": messages}


def _labelled(texts: Texts, selection: Selection) -> Iterator[Item]:
    for prompt, standings in consensus.standings(texts.project, selection):
        for response, lead in standings:
            if lead:
                row = {"prompt": as_text(prompt), "completion": plain_text(response), "label": lead > 0}
                yield Item(row, prompt, strength(lead))


def _best(texts: Texts, selection: Selection) -> Iterator[Item]:
    for prompt, (best, *_) in consensus.standings(texts.project, selection):
        if best.lead > 0:
            yield Item({"messages": [*as_chat(prompt), best.response]}, prompt, strength(best.lead))


TRAINING_FORMATS = {
    "dpo": Format("Chosen and rejected texts, for TRL's DPOTrainer", lambda _: STRINGS, [_each_pair(_strings)]),
    "dpo-chat": Format(
        "Chosen and rejected messages, for a model with a chat template",
        lambda texts: {name: [texts.message_type] for name in STRINGS},
        [_each_pair(_chat)],
    ),
    "reward": Format(
        "Chosen and rejected texts with a margin, for TRL's RewardTrainer",
        lambda _: {**STRINGS, "margin": "float64"},
        [_each_pair(lambda pair: {**_strings(pair), "margin": pair.margin})],
    ),
    "kto": Format(
        "Each response as good or bad, for TRL's KTOTrainer",
        lambda _: {"prompt": "string", "completion": "string", "label": "bool"},
        [_labelled],
    ),
    "sft": Format(
        "Each prompt with its best response, for supervised tuning",
        lambda texts: {"messages": [texts.message_type]},
        [_best],
    ),
    "openai-dpo": Format("Pairs for OpenAI's preference tuning", _openai_columns, [_each_pair(_openai)]),
}
