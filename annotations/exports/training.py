"""The rows of the training formats. They are made from the consensus, so trust has already weighed every vote."""

from collections.abc import Callable, Iterator

from annotations.exports import consensus
from annotations.exports.messages import Source, TextSchema, as_text, for_openai, prompt_string, response_string
from annotations.exports.selection import VETOED, Item, PromptValue, Selection, as_chat, length
from tiebreak.chat import OPEN_PLACE, Message, pictures_in, plain_text, response_text, separate_reasoning
from tiebreak.files.writers import Columns, Row
from tiebreak.text import PICTURE

SIDES = ("prompt", "chosen", "rejected")

TYPED_TAG = "<\N{ZERO WIDTH SPACE}image>"


def _strength(margin: float) -> int:
    """Round a margin to the nearest strength of preference, from 1 to 3."""
    return max(1, int(abs(margin) + 0.5))


def each_pair(shape: Callable[[consensus.Pair, TextSchema], Row]) -> Source:
    """Return a source with one row for each preference pair."""

    def items(schema: TextSchema, selection: Selection) -> Iterator[Item]:
        for pair in consensus.pairs(schema, selection):
            if pair.dropped:
                yield Item.left_out(pair.dropped)
                continue
            sides = _length(pair.chosen), _length(pair.rejected)
            about = (pair.prompt, _strength(pair.margin), pair.comparison, pair.models, *sides)
            unread = schema.has_pictures and _unread(pair.prompt, pair.chosen, pair.rejected)
            yield Item(shape(pair, schema), *about, True, pair.model_labelled, pair.writer, unread)

    return items


def _length(response: list[Message]) -> int:
    """Measure what the model says and calls. Reasoning and tools' results are no answer."""
    return sum(length(plain_text(separate_reasoning(one))) for one in response if one["role"] == "assistant")


def _single(row: Row, prompt: PromptValue, score: consensus.ResponseScore, unread: bool) -> Item:
    """Make the item of a row with one response, which counts as chosen if it won and as rejected if it lost."""
    size = _length(score.response)
    chosen, rejected = (size, None) if score.lead > 0 else (None, size)
    about = (_strength(score.lead), score.comparison, (score.model,), chosen, rejected)
    return Item(
        row, prompt, *about, model_labelled=score.model_labelled, writer=score.writer, has_unread_picture=unread
    )


def _unread(prompt: PromptValue, *responses: list[Message]) -> bool:
    """Tell whether a picture is where TRL's trainers read none: in one of these responses, or in a tool's result."""
    return any(map(pictures_in, ([one for one in as_chat(prompt) if one["role"] == "tool"], *responses)))


def _beside(pair: consensus.Pair, schema: TextSchema) -> Row:
    tools = schema.tools(pair.tools)
    if not schema.has_pictures:
        return tools
    return tools | schema.images(pair.prompt, chosen=pair.chosen, rejected=pair.rejected)


def _beside_columns(schema: TextSchema) -> Columns:
    return {**schema.tools_column, **schema.images_columns("chosen", "rejected")}


def dpo(pair: consensus.Pair, schema: TextSchema) -> Row:
    return {**_strings(schema, pair.prompt, chosen=pair.chosen, rejected=pair.rejected), **_beside(pair, schema)}


def _strings(schema: TextSchema, prompt: str | list[Message], **responses: list[Message]) -> Row:
    """Spell a row's texts. Where `<image>` is a picture's place, one that was typed gets a zero-width space."""
    if not schema.has_pictures:
        return {"prompt": as_text(prompt), **{name: response_text(one) for name, one in responses.items()}}
    marked = {"prompt": prompt_string(prompt, PICTURE)} | {n: response_string(r, PICTURE) for n, r in responses.items()}
    return {name: text.replace(OPEN_PLACE, TYPED_TAG).replace(PICTURE, OPEN_PLACE) for name, text in marked.items()}


def dpo_columns(schema: TextSchema) -> Columns:
    return {**dict.fromkeys(SIDES, "string"), **_beside_columns(schema)}


def dpo_chat(pair: consensus.Pair, schema: TextSchema) -> Row:
    sides = {"chosen": schema.templated(pair.chosen), "rejected": schema.templated(pair.rejected)}
    return {"prompt": schema.templated(as_chat(pair.prompt)), **sides, **_beside(pair, schema)}


def dpo_chat_columns(schema: TextSchema) -> Columns:
    return {**{name: [schema.template_message_type] for name in SIDES}, **_beside_columns(schema)}


def openai(pair: consensus.Pair, schema: TextSchema) -> Row:
    asked, chosen, rejected = (
        schema.messages(for_openai(one)) for one in (as_chat(pair.prompt), pair.chosen, pair.rejected)
    )
    request = {"messages": asked, **({"tools": pair.tools} if pair.tools else {})}
    return {"input": request, "preferred_output": chosen, "non_preferred_output": rejected}


def openai_columns(schema: TextSchema) -> Columns:
    messages = [schema.message_type]
    request = {"messages": messages, **schema.tools_column}
    return {"input": request, "preferred_output": messages, "non_preferred_output": messages}


def kto_items(schema: TextSchema, selection: Selection) -> Iterator[Item]:
    for prompt, tools, scores, dropped in consensus.response_scores(schema, selection):
        yield from map(Item.left_out, dropped)
        for one in scores:
            if one.lead:
                row = _strings(schema, prompt, completion=one.response) | {"label": one.lead > 0}
                row |= schema.tools(tools) | schema.images(prompt, completion=one.response)
                yield _single(row, prompt, one, schema.has_pictures and _unread(prompt, one.response))


def kto_columns(schema: TextSchema) -> Columns:
    beside = {**schema.tools_column, **schema.images_columns("completion")}
    return {"prompt": "string", "completion": "string", "label": "bool", **beside}


def fit_kto(item: Item, schema: TextSchema) -> Item:
    """Give an added row, such as a thumb, its empty lists of pictures, or drop it if it calls a vetoed text good."""
    if item.row["label"] and schema.vetoes.has_text(item.row["prompt"], item.row["completion"]):
        return Item.left_out(VETOED)
    return item._replace(row=item.row | schema.images(None, completion=[]))


def sft_items(schema: TextSchema, selection: Selection) -> Iterator[Item]:
    """Yield each prompt's best response, unless a rewrite improves on it, and each of its rewrites."""
    for prompt, tools, scores, dropped in consensus.response_scores(schema, selection):
        yield from map(Item.left_out, dropped)
        for place, one in enumerate(scores):
            if one.writer or (place == 0 and one.lead > 0 and not one.is_improved):
                chat = [*as_chat(prompt), *one.response]
                row = {"messages": schema.templated(chat), **schema.tools(tools), **schema.images(chat)}
                yield _single(row, prompt, one, schema.has_pictures and _unread(chat))


def sft_columns(schema: TextSchema) -> Columns:
    return {"messages": [schema.template_message_type], **schema.tools_column, **schema.images_columns()}
