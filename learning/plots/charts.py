"""Charts as HTML and inline SVG that bring their own style, run no script, and take their page's font and colour."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files

from learning.stats.ranking.standings import BASE_RATING, Standing, WinRates, rating

INTERVAL_STYLE, HEAT_MAP_STYLE, LINE_STYLE = (
    files("learning.plots").joinpath(f"{name}.css").read_text("utf-8") for name in ("intervals", "heatmap", "lines")
)
MAX_ROWS = 500
# An interval plot has as many ticks as have room for their labels on a phone.
MAX_TICKS = 5
# A heat map has room for this many models. Ask `Ranking.win_rates` for as many.
MAX_MODELS = 20
# The strongest tint, in percent, on which text is still easy to read.
FULL_TINT = 62
# Each is visible on both a light and a dark page.
COLOURS = ("#6366f1", "#e8710a", "#0d9488", "#db2777", "#65a30d", "#0ea5e9", "#a855f7", "#8a8f98")
TICKS = 4


def interval_plot(models: Sequence[Standing]) -> str:
    """Draw the leaderboard's intervals on the rating scale. `models` is best first, and not empty."""
    shown = models[:MAX_ROWS]
    low, high = rating(min(model["low"] for model in shown)), rating(max(model["high"] for model in shown))
    padding = max((high - low) * 0.04, 1)
    start, end = low - padding, high + padding

    def x(value: float) -> str:
        return f"{100 * (value - start) / (end - start):.2f}%"

    marks = rating_ticks(start, end)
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
        f"<style>{INTERVAL_STYLE}</style>"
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


def rating_ticks(start: float, end: float) -> list[int]:
    """Return round ratings between the two, counted from the mean rating."""
    power = 10 ** max(math.floor(math.log10((end - start) / MAX_TICKS)), 0)
    step = next(power * factor for factor in (1, 2, 5, 10) if (end - start) / (power * factor) <= MAX_TICKS)
    first = BASE_RATING + step * math.ceil((start - BASE_RATING) / step)
    return list(range(first, math.floor(end) + 1, step))


def heat_map(rates: WinRates) -> str:
    """Draw the win rates as a table. Columns carry only the rows' numbers, so that long names cost no width."""
    names = [escape(name) for name in rates["models"]]
    heads = "".join(f'<th scope="col"><abbr title="{name}">{at + 1}</abbr></th>' for at, name in enumerate(names))
    rows = "".join(
        f'<tr><th scope="row" title="{name}"><span>{row + 1}</span><bdi>{name}</bdi></th>'
        + "".join(_heat_cell(rates, row, column) for column in range(len(names)))
        + "</tr>"
        for row, name in enumerate(names)
    )
    return (
        f'<style>{HEAT_MAP_STYLE}</style><div class="hm" role="region" aria-label="Win rates" tabindex="0">'
        f'<table style="--hm-columns: {len(names)}"><thead><tr><th scope="col">Model</th>{heads}</tr></thead>'
        f"<tbody>{rows}</tbody></table></div>"
        '<p class="hm-key">The row\'s share of its votes against the column, in percent; a tie is half a win. '
        "Figures in brackets are predicted, for models that never met.</p>"
    )


def _heat_cell(rates: WinRates, row: int, column: int) -> str:
    observed, predicted = rates["observed"][row][column], rates["predicted"][row][column]
    pair = escape(f"{rates['models'][row]} against {rates['models'][column]}")
    if row == column:
        return "<td></td>"
    if observed is None:
        if predicted is None:
            return f'<td class="hm-unmet" title="{pair}: not comparable">–</td>'
        return f'<td class="hm-unmet" title="{pair}: no votes">({100 * predicted:.0f})</td>'
    facts = f"votes {rates['votes'][row][column]:,}" + ("" if predicted is None else f", predicted {predicted:.0%}")
    side, tint = "hm-won" if observed >= 0.5 else "hm-lost", FULL_TINT * abs(2 * observed - 1)
    return f'<td class="{side}" style="--hm-tint: {tint:.0f}%" title="{pair}: {facts}">{100 * observed:.0f}</td>'


def line_chart(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float | None]], unit: str = "") -> str:
    """Draw series that have a value, or None for a gap, at each of the evenly spaced `labels`, unless all are gaps."""
    known = [value for values in series.values() for value in values if value is not None]
    if not known:
        return ""
    y, grid, decimals = _vertical_axis(known, unit)

    def x(at: int) -> float:
        return round(100 * at / (len(labels) - 1), 2) if labels[1:] else 50

    shown = sorted({round(part * (len(labels) - 1) / TICKS) for part in range(TICKS + 1)})
    axis = "".join(f'<text x="{x(at)}%" y="100%" dy="20">{escape(labels[at])}</text>' for at in shown)
    lines, keys = [], []
    for (name, values), colour in zip(series.items(), COLOURS, strict=False):
        points = [(at, value) for at, value in enumerate(values) if value is not None]
        path = "".join(f"{'L' if at and values[at - 1] is not None else 'M'}{x(at)} {y(value)}" for at, value in points)
        dots = "".join(
            f'<circle cx="{x(at)}%" cy="{y(value)}%" r="{3 if len(labels) < 25 else 1.5}">'
            f"<title>{escape(name)} at {escape(labels[at])}: {value:.{decimals + 1}f}{unit}</title></circle>"
            for at, value in points
        )
        stretched = f'<svg viewBox="0 0 100 100" preserveAspectRatio="none"><path d="{path}"/></svg>'
        lines.append(f'<g color="{colour}">{stretched}{dots}</g>')
        keys.append(f'<li><i style="background: {colour}"></i><bdi>{escape(name)}</bdi></li>')
    return (
        f'<style>{LINE_STYLE}</style><div class="lc"><div><svg role="img" aria-label="{escape(title)}">'
        f"{grid}{axis}{''.join(lines)}</svg></div><ul>{''.join(keys)}</ul></div>"
    )


@dataclass(frozen=True)
class Curve:
    name: str
    # Each is x, y and a tooltip. A point without a tooltip has no dot.
    points: Sequence[tuple[float, float, str]]
    # "solid", "dashed", or "" for dots alone.
    line: str = "solid"
    colour: str = COLOURS[0]
    radius: float = 4


def curve_chart(title: str, curves: Sequence[Curve], x_label: str, y_label: str, unit: str = "") -> str:
    """Draw curves and points on two numeric axes, or nothing if there are no points."""
    points = [point for curve in curves for point in curve.points]
    if not points:
        return ""
    xs, ys, _ = zip(*points, strict=True)
    (across, x_decimals), (y, grid, _) = _axis_marks(min(xs), max(xs)), _vertical_axis(ys, unit)

    def x(value: float) -> float:
        return round(100 * (value - across[0]) / (across[-1] - across[0]), 2)

    parts = [grid, *(f'<text x="{x(mark)}%" y="100%" dy="20">{mark:.{x_decimals}f}{unit}</text>' for mark in across)]
    parts.append(f'<text x="50%" y="100%" dy="38">{escape(x_label)}</text>')
    keys = []
    for curve in curves:
        path = "L".join(f"{x(one)} {y(other)}" for one, other, _ in curve.points) if curve.line else ""
        dashes = ' stroke-dasharray="5 4"' if curve.line == "dashed" else ""
        stretched = f'<svg viewBox="0 0 100 100" preserveAspectRatio="none"><path d="M{path}"{dashes}/></svg>'
        dots = "".join(
            f'<circle cx="{x(one)}%" cy="{y(other)}%" r="{curve.radius}"><title>{escape(text)}</title></circle>'
            for one, other, text in curve.points
            if text
        )
        parts.append(f'<g color="{curve.colour}">{stretched if path else ""}{dots}</g>')
        shape = "; width: 1rem; height: 2px; border-radius: 0; vertical-align: middle" if curve.line else ""
        keys.append(f'<li><i style="background: {curve.colour}{shape}"></i><bdi>{escape(curve.name)}</bdi></li>')
    return (
        f'<style>{LINE_STYLE}</style><div class="lc">'
        f'<p style="opacity: 0.72; margin-bottom: 0.4rem">{escape(y_label)}</p>'
        f'<div style="padding-bottom: 3.25rem"><svg role="img" aria-label="{escape(title)}">'
        f"{''.join(parts)}</svg></div><ul>{''.join(keys)}</ul></div>"
    )


def _vertical_axis(values: Sequence[float], unit: str) -> tuple[Callable[[float], float], str, int]:
    """Return a function from a value to its distance from the top in percent, the grid, and the labels' decimals."""
    marks, decimals = _axis_marks(min(values), max(values))

    def y(value: float) -> float:
        return round(100 * (marks[-1] - value) / (marks[-1] - marks[0]), 2)

    grid = "".join(
        f'<line x2="100%" y1="{y(mark)}%" y2="{y(mark)}%"/>'
        f'<text x="-8" y="{y(mark)}%" dy="4" text-anchor="end">{mark:.{decimals}f}{unit}</text>'
        for mark in marks
    )
    return y, grid, decimals


def _axis_marks(low: float, high: float) -> tuple[list[float], int]:
    """Return round values that enclose the two, and the decimals that they need."""
    rough = (high - low or abs(high) / 10 or 1) / TICKS
    power = math.floor(math.log10(rough))
    step = next(factor * 10.0**power for factor in (1, 2, 5, 10) if factor * 10.0**power >= rough)
    last = math.ceil(high / step)
    # A flat line lies at the top, so that no axis runs past 100%.
    first = min(math.floor(low / step), last - 1)
    return [number * step for number in range(first, last + 1)], max(-math.floor(math.log10(step)), 0)
