"""Events that carry a prompt and a response, as rows of the KTO export."""

import json
from collections.abc import Iterator

from annotations.formats.exporting.messages import Texts, as_text
from annotations.formats.exporting.selection import Item, Selection, length
from learning.feedback.models import Event, Signal
from tiebreak import bulk

# What only the crowd's votes have, so that a filter on any of it leaves events out.
UNSAID = dict.fromkeys(("quality", "confidence", "weight"))
COLUMNS = ("prompt", "chat", "response", "signal", "intensity", "categories", "time", "model")


def kto_rows(texts: Texts, selection: Selection) -> Iterator[Item]:
    if selection.min_margin or selection.min_probability:
        return
    events = Event.objects.filter(project=texts.project).exclude(prompt_key="").exclude(signal=Signal.NEUTRAL)
    for page in bulk.pages(events, *COLUMNS):
        for _, text, chat, response, signal, intensity, categories, time, model in page:
            category = selection.category if selection.category in json.loads(categories) else ""
            if selection.admits({**UNSAID, "category": category, "time": time}):
                prompt = json.loads(chat) if chat else text
                row = {"prompt": as_text(prompt), "completion": response, "label": signal == Signal.UP}
                strength = 2 if intensity is None else max(1, round(intensity * 3 / 5))
                sides = (length(response), None) if signal == Signal.UP else (None, length(response))
                yield Item(row, prompt, strength, None, (model,), *sides)
