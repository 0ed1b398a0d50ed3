"""Tells a file's shape from its first records."""

from annotations.formats.shapes.arena import Battles
from annotations.formats.shapes.argilla import Argilla
from annotations.formats.shapes.batches import Batch
from annotations.formats.shapes.chosen import ChosenFirst
from annotations.formats.shapes.flat import Flat
from annotations.formats.shapes.games import GAME_FIELDS, Games
from annotations.formats.shapes.label_studio import LabelStudio, LabelStudioRows
from annotations.formats.shapes.table import Table
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Hints, Sample, list_columns
from tiebreak.files.values import bare

# What --map may name beside the fields of a row.
SHAPE_FIELDS = ("chosen", "rejected", "loser", "tie", "turn", "input", "system", *GAME_FIELDS)
SINGLE_RESPONSES = {"completion", "messages", "conversations", "output", "response"}


def detect(sample: Sample, hints: Hints) -> Table:
    for shape in (LabelStudio, Argilla, Battles, ChosenFirst):
        if shape.fits(sample, hints):
            return shape(sample, hints)
    flat = next(one for one in (Games, Batch, LabelStudioRows, Flat) if one.fits(sample, hints))(sample, hints)
    if flat.columns.keys().isdisjoint(("response_a", "response_b", "model_a", "model_b", "responses", "loser")):
        raise BadInput(_why_unpaired(sample.names))
    return flat


def _why_unpaired(names: list[str]) -> str:
    spelled = set(map(bare, names))
    if spelled & SINGLE_RESPONSES and spelled & {"label", "ktotag"}:
        return "each row labels one response (unpaired, KTO), so it compares nothing. Import it with --kind feedback."
    return (
        "no columns are known to hold two responses or two models. Say which do with "
        f"--map response_a=COLUMN --map response_b=COLUMN, or with model_a and model_b. {list_columns(names)}"
    )
