"""The formats that trainers read. They are made from the consensus, so trust has already weighed every vote."""

from collections.abc import Callable, Iterator

from annotations.formats.exporting import consensus
from annotations.formats.exporting.messages import Texts, as_text
from annotations.formats.exporting.registry import Format, Source
from annotations.formats.exporting.selection import Item, PromptValue, Selection, as_chat, length
from tiebreak.chat import plain_text
from tiebreak.files.writing import Columns, Row

STRINGS = dict.fromkeys(("prompt", "chosen", "rejected"), "string")


def strength(margin: float) -> int:
    """The nearest of slightly, plainly and strongly."""
    return max(1, int(abs(margin) + 0.5))


def _each_pair(shape: Callable[[consensus.Pair], Row]) -> Source:
    def items(texts: Texts, selection: Selection) -> Iterator[Item]:
        for pair in consensus.pairs(texts.project, selection):
            chosen, rejected = length(plain_text(pair.chosen)), length(plain_text(pair.rejected))
            yield Item(shape(pair), pair.prompt, strength(pair.margin), pair.comparison, pair.models, chosen, rejected)

    return items


def _single(row: Row, prompt: PromptValue, standing: consensus.Standing) -> Item:
    """Make the item of a row with one response, which counts as chosen if it won and as rejected if it lost."""
    size = length(plain_text(standing.response))
    sides = (size, None) if standing.lead > 0 else (None, size)
    return Item(row, prompt, strength(standing.lead), standing.comparison, (standing.model,), *sides)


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
        for one in standings:
            if one.lead:
                row = {"prompt": as_text(prompt), "completion": plain_text(one.response), "label": one.lead > 0}
                yield _single(row, prompt, one)


def _best(texts: Texts, selection: Selection) -> Iterator[Item]:
    for prompt, (best, *_) in consensus.standings(texts.project, selection):
        if best.lead > 0:
            yield _single({"messages": [*as_chat(prompt), best.response]}, prompt, best)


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
