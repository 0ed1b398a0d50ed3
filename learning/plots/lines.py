"""A line chart as inline SVG, which stretches to its page while its text keeps its size."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files

STYLE = files("learning.plots").joinpath("lines.css").read_text("utf-8")
# Each is visible on both a light and a dark page.
COLOURS = ("#6366f1", "#e8710a", "#0d9488", "#db2777", "#65a30d", "#0ea5e9", "#a855f7", "#8a8f98")
TICKS = 4


def line_chart(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float | None]], unit: str = "") -> str:
    """Each series has a value, or None for a gap, at each of the evenly spaced `labels`. Empty if all are gaps."""
    known = [value for values in series.values() for value in values if value is not None]
    if not known:
        return ""
    marks, decimals = axis_marks(min(known), max(known))

    def x(at: int) -> float:
        return round(100 * at / (len(labels) - 1), 2) if labels[1:] else 50

    def y(value: float) -> float:
        return round(100 * (marks[-1] - value) / (marks[-1] - marks[0]), 2)

    grid = "".join(
        f'<line x2="100%" y1="{y(mark)}%" y2="{y(mark)}%"/>'
        f'<text x="-8" y="{y(mark)}%" dy="4" text-anchor="end">{mark:.{decimals}f}{unit}</text>'
        for mark in marks
    )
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
        f'<style>{STYLE}</style><div class="lc"><div><svg role="img" aria-label="{escape(title)}">'
        f"{grid}{axis}{''.join(lines)}</svg></div><ul>{''.join(keys)}</ul></div>"
    )


def axis_marks(low: float, high: float) -> tuple[list[float], int]:
    """Round values that enclose the two, and the decimals that they need."""
    rough = (high - low or abs(high) / 10 or 1) / TICKS
    power = math.floor(math.log10(rough))
    step = next(factor * 10.0**power for factor in (1, 2, 5, 10) if factor * 10.0**power >= rough)
    last = math.ceil(high / step)
    # A flat line lies at the top, so that no axis runs past 100%.
    first = min(math.floor(low / step), last - 1)
    return [number * step for number in range(first, last + 1)], max(-math.floor(math.log10(step)), 0)
