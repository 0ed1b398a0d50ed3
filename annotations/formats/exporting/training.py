"""The formats that trainers read. They are made from the consensus, so trust has already weighed every vote."""

from collections.abc import Callable, Iterator

from annotations.formats.exporting import consensus
from annotations.formats.exporting.messages import Texts, as_text, for_openai, for_template
from annotations.formats.exporting.registry import Format, Source
from annotations.formats.exporting.selection import Item, PromptValue, Selection, as_chat, length
from tiebreak.chat import Message, plain_text, response_text, separate_reasoning
from tiebreak.files.writing import Columns, Row

STRINGS = dict.fromkeys(("prompt", "chosen", "rejected"), "string")


def strength(margin: float) -> int:
    """The nearest of slightly, plainly and strongly."""
    return max(1, int(abs(margin) + 0.5))


def _each_pair(shape: Callable[[consensus.Pair, Texts], Row]) -> Source:
    def items(texts: Texts, selection: Selection) -> Iterator[Item]:
        for pair in consensus.pairs(texts.project, selection):
            sides = _length(pair.chosen), _length(pair.rejected)
            yield Item(shape(pair, texts), pair.prompt, strength(pair.margin), pair.comparison, pair.models, *sides)

    return items


def _length(response: list[Message]) -> int:
    """Measure what the model says and calls. Reasoning and tools' results are no answer."""
    return sum(length(plain_text(separate_reasoning(one))) for one in response if one["role"] == "assistant")


def _single(row: Row, prompt: PromptValue, standing: consensus.Standing) -> Item:
    """Make the item of a row with one response, which counts as chosen if it won and as rejected if it lost."""
    size = _length(standing.response)
    sides = (size, None) if standing.lead > 0 else (None, size)
    return Item(row, prompt, strength(standing.lead), standing.comparison, (standing.model,), *sides)


def _strings(pair: consensus.Pair, texts: Texts) -> Row:
    sides = {"chosen": response_text(pair.chosen), "rejected": response_text(pair.rejected)}
    return {"prompt": as_text(pair.prompt), **sides, **texts.tools(pair.tools)}


def _chat(pair: consensus.Pair, texts: Texts) -> Row:
    sides = {"chosen": for_template(pair.chosen), "rejected": for_template(pair.rejected)}
    return {"prompt": for_template(as_chat(pair.prompt)), **sides, **texts.tools(pair.tools)}


def _openai(pair: consensus.Pair, texts: Texts) -> Row:
    request = {"messages": for_openai(as_chat(pair.prompt)), **({"tools": pair.tools} if pair.tools else {})}
    sides = {"preferred_output": for_openai(pair.chosen), "non_preferred_output": for_openai(pair.rejected)}
    return {"input": request, **sides}


def _openai_columns(texts: Texts) -> Columns:
    messages = [texts.message_type]
    request = {"messages": messages, **texts.tools_column}
    return {"input": request, "preferred_output": messages, "non_preferred_output": messages}


def _labelled(texts: Texts, selection: Selection) -> Iterator[Item]:
    for prompt, standings in consensus.standings(texts.project, selection):
        for one in standings:
            if one.lead:
                row = {"prompt": as_text(prompt), "completion": response_text(one.response), "label": one.lead > 0}
                yield _single(row | texts.tools(one.tools), prompt, one)


def _best(texts: Texts, selection: Selection) -> Iterator[Item]:
    for prompt, (best, *_) in consensus.standings(texts.project, selection):
        if best.lead > 0:
            row = {"messages": for_template([*as_chat(prompt), *best.response]), **texts.tools(best.tools)}
            yield _single(row, prompt, best)


TRAINING_FORMATS = {
    "dpo": Format(
        "Chosen and rejected texts, for TRL's DPOTrainer",
        lambda texts: {**STRINGS, **texts.tools_column},
        [_each_pair(_strings)],
    ),
    "dpo-chat": Format(
        "Chosen and rejected messages, for a model with a chat template",
        lambda texts: {**{name: [texts.template_message_type] for name in STRINGS}, **texts.tools_column},
        [_each_pair(_chat)],
    ),
    "reward": Format(
        "Chosen and rejected texts with a margin, for TRL's RewardTrainer",
        lambda texts: {**STRINGS, **texts.tools_column, "margin": "float64"},
        [_each_pair(lambda pair, texts: {**_strings(pair, texts), "margin": pair.margin})],
    ),
    "kto": Format(
        "Each response as good or bad, for TRL's KTOTrainer",
        lambda texts: {"prompt": "string", "completion": "string", "label": "bool", **texts.tools_column},
        [_labelled],
    ),
    "sft": Format(
        "Each prompt with its best response, for supervised tuning",
        lambda texts: {"messages": [texts.template_message_type], **texts.tools_column},
        [_best],
    ),
    "openai-dpo": Format("Pairs for OpenAI's preference tuning", _openai_columns, [_each_pair(_openai)]),
}
