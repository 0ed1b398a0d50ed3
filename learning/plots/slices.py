"""Each model's standing in each slice of a leaderboard, as a table for a page or a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby
from typing import Any

from learning.plots.charts import FULL_TINT, HEAT_MAP_STYLE, MAX_ROWS
from learning.stats.ranking.standings import BASE_RATING, Standing, by_judges_alone, is_judges_alone, rating
from tiebreak.cli.terminal import draw_table
from tiebreak.text import printable, shorten

STYLE = HEAT_MAP_STYLE + files("learning.plots").joinpath("slices.css").read_text("utf-8")
KEY = "Rank, rating and half the width of its 95% interval. Each slice's ratings have a mean of 1000."
# A terminal has room for this many slices side by side.
COLUMNS = 4
# A page has room for this many models in each of many slices.
MAX_MODELS = 100
# A rating this far from the mean has the full tint.
FAR = 300

# A leaderboard, with `by` and `value` if it is a slice's.
Board = Mapping[str, Any]


def slice_lines(report: Board, *, fit: bool) -> Iterator[str]:
    """Yield the text for a report's `slices`. `fit` keeps to the terminal's width."""
    for by, slices in _by_field(report):
        yield printable(f"\nBy {by}. {KEY}")
        for start in range(0, len(slices), COLUMNS):
            some = slices[start : start + COLUMNS]
            rows = [[name, *map(_text_cell, cells, some)] for name, cells in _standings(report, some, MAX_ROWS)]
            votes = ["Votes", *(f"{one['votes']:,}" for one in some)]
            columns = ["Model", *(shorten(one["value"], 40) for one in some)]
            yield "\n".join(map(str.rstrip, draw_table(columns, [*rows, votes], ["Model"], fit=fit).splitlines()[:-1]))
        yield from map(printable, _remarks(report, slices, MAX_ROWS))


def slice_tables(report: Board) -> Iterator[tuple[str, str]]:
    """Yield each field of a report's `slices`, and its table as HTML."""
    for by, slices in _by_field(report):
        heads = "".join(
            f'<th scope="col" title="{escape(one["value"])}"><bdi>{escape(shorten(one["value"], 40))}</bdi>'
            f"<small>{one['votes']:,} vote{'s' * (one['votes'] != 1)}</small></th>"
            for one in slices
        )
        rows = "".join(
            f'<tr><th scope="row" title="{escape(name)}"><bdi>{escape(name)}</bdi></th>'
            f"{''.join(map(_html_cell, cells, slices))}</tr>"
            for name, cells in _standings(report, slices, MAX_MODELS)
        )
        remarks = "".join(
            f'<p class="hm-key">{escape(one)}</p>' for one in (KEY, *_remarks(report, slices, MAX_MODELS))
        )
        table = (
            f'<style>{STYLE}</style><div class="hm hm-slices" role="region" aria-label="By {escape(by)}" tabindex="0">'
            f'<table style="--hm-columns: {len(slices)}"><thead><tr><th scope="col">Model</th>{heads}</tr></thead>'
            f"<tbody>{rows}</tbody></table></div>{remarks}"
        )
        yield by, table


def _by_field(report: Board) -> Iterator[tuple[str, list[Board]]]:
    return ((by, list(slices)) for by, slices in groupby(report.get("slices", ()), lambda one: one["by"]))


def _standings(report: Board, slices: Sequence[Board], most: int) -> Iterator[tuple[str, list[Standing | None]]]:
    """Yield the models that are in any of the slices, in their overall order, with their standing in each."""
    found = [{model["name"]: model for model in one["models"]} for one in slices]
    for name in (model["name"] for model in report["models"][:most]):
        if any(cells := [models.get(name) for models in found]):
            yield name, cells


def _remarks(report: Board, slices: Sequence[Board], most: int) -> Iterator[str]:
    if report["models"][most:]:
        yield f"The best {most} of {len(report['models']):,} models."
    if any(one["groups"] > 1 for one in slices):
        yield "Models of different groups (g1, g2) never met in that slice, and are not comparable."
    if alone := [one["value"] for one in slices if is_judges_alone(one)]:
        yield by_judges_alone(f"{', '.join(alone)}.")
    if warned := sum(bool(one["warnings"]) for one in slices):
        yield f"Slices with warnings: {warned} of {len(slices)}. Filter by one to read them."
    if empty := sum(not one["models"] for one in slices):
        yield f"Slices in which no vote counts: {empty}. Filter by one to see why."


def _figures(model: Standing, board: Board) -> tuple[str, str, str]:
    rank = f"g{model['group']} " * (board["groups"] > 1) + f"#{model['rank']}"
    return rank, f"{model['rating']:.0f}", f"±{(rating(model['high']) - rating(model['low'])) / 2:.0f}"


def _text_cell(model: Standing | None, board: Board) -> str:
    return "{} {:>4} {:>4}".format(*_figures(model, board)) if model else "-"


def _html_cell(model: Standing | None, board: Board) -> str:
    if model is None:
        return '<td class="hm-unmet">–</td>'
    lead = model["rating"] - BASE_RATING
    side, tint = "hm-won" if lead >= 0 else "hm-lost", FULL_TINT * min(abs(lead) / FAR, 1)
    figures = "<b>{}</b> {} <small>{}</small>".format(*_figures(model, board))
    return f'<td class="{side}" style="--hm-tint: {tint:.0f}%" title="Votes: {model["votes"]:,}">{figures}</td>'
