"""The leaderboard as an interval plot: an HTML table with no script, in its page's font and text colour."""

import math
from collections.abc import Sequence
from html import escape
from importlib.resources import files

from learning.stats.standings import BASE_RATING, Standing, rating

STYLE = files("learning.plots").joinpath("intervals.css").read_text("utf-8")
MAX_ROWS = 500
# As many as have room for their labels on a phone.
MAX_TICKS = 5


def interval_plot(models: Sequence[Standing]) -> str:
    """HTML with its own style, on the rating scale. `models` is best first, and not empty."""
    shown = models[:MAX_ROWS]
    low, high = rating(min(model["low"] for model in shown)), rating(max(model["high"] for model in shown))
    padding = max((high - low) * 0.04, 1)
    start, end = low - padding, high + padding

    def x(value: float) -> str:
        return f"{100 * (value - start) / (end - start):.2f}%"

    marks = ticks(start, end)
    labels = "".join(f'<text x="{x(mark)}" y="12">{mark}</text>' for mark in marks)
    grid = "".join(
        f'<line class="{"ip-mean" if mark == BASE_RATING else "ip-grid"}" x1="{x(mark)}" x2="{x(mark)}" y2="100%"/>'
        for mark in marks
    )
    rows, apart = [], len({model["group"] for model in models}) > 1
    for model in shown:
        lower, upper = rating(model["low"]), rating(model["high"])
        span = f"{lower:.0f} to {upper:.0f}"
        group = f" <small>group {model['group']}</small>" if apart else ""
        rows.append(
            f'<tr><td class="ip-rank">{model["rank"]}</td>'
            f'<th scope="row" class="ip-name"><bdi>{escape(model["name"])}</bdi>{group}</th>'
            f'<td class="ip-track"><svg role="img"><title>95% interval: {span}</title>{grid}'
            f'<line class="ip-bar" x1="{x(lower)}" x2="{x(upper)}" y1="50%" y2="50%"/>'
            f'<circle cx="{x(model["rating"])}" cy="50%" r="4"/></svg></td>'
            f'<td class="ip-rating">{model["rating"]:.0f}</td>'
            f'<td class="ip-ranks">{rank_range(model)}</td>'
            f'<td class="ip-span">{span}</td><td class="ip-votes">{model["votes"]:,}</td></tr>'
        )
    rest = f'<p class="ip-rest">The best {len(shown):,} of {len(models):,} models.</p>' if models[MAX_ROWS:] else ""
    return (
        f"<style>{STYLE}</style>"
        '<div class="ip" role="region" aria-label="Ratings of the models" tabindex="0"><table><thead><tr>'
        '<th scope="col" class="ip-rank"><abbr title="Rank">#</abbr></th><th scope="col" class="ip-name">Model</th>'
        f'<th scope="col" class="ip-track"><svg role="img" aria-label="Plot of the intervals">{labels}</svg></th>'
        '<th scope="col" class="ip-rating">Rating</th>'
        '<th scope="col" class="ip-ranks"><abbr title="The ranks that the votes allow">Could be</abbr></th>'
        '<th scope="col" class="ip-span">95% interval</th>'
        f'<th scope="col" class="ip-votes">Votes</th></tr></thead><tbody>{"".join(rows)}</tbody></table>{rest}</div>'
    )


def rank_range(model: Standing) -> str:
    best, worst = model["rank_low"], model["rank_high"]
    return str(best) if best == worst else f"{best}–{worst}"


def ticks(start: float, end: float) -> list[int]:
    """Round ratings between the two, counted from the mean rating."""
    power = 10 ** max(math.floor(math.log10((end - start) / MAX_TICKS)), 0)
    step = next(power * factor for factor in (1, 2, 5, 10) if (end - start) / (power * factor) <= MAX_TICKS)
    first = BASE_RATING + step * math.ceil((start - BASE_RATING) / step)
    return list(range(first, math.floor(end) + 1, step))
