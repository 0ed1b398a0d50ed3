"""Curves and points on two numeric axes, in the look of the line chart."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from learning.plots.lines import COLOURS, STYLE, axis_marks


@dataclass(frozen=True)
class Curve:
    name: str
    # Each is x, y and what the pointer shows. One without that text has no dot.
    points: Sequence[tuple[float, float, str]]
    # "solid", "dashed", or "" for dots alone.
    line: str = "solid"
    colour: str = COLOURS[0]
    radius: float = 4


def curve_chart(title: str, curves: Sequence[Curve], x_label: str, y_label: str, unit: str = "") -> str:
    """Empty if there are no points."""
    points = [point for curve in curves for point in curve.points]
    if not points:
        return ""
    xs, ys, _ = zip(*points, strict=True)
    (across, x_decimals), (up, y_decimals) = axis_marks(min(xs), max(xs)), axis_marks(min(ys), max(ys))

    def x(value: float) -> float:
        return round(100 * (value - across[0]) / (across[-1] - across[0]), 2)

    def y(value: float) -> float:
        return round(100 * (up[-1] - value) / (up[-1] - up[0]), 2)

    parts = [
        f'<line x2="100%" y1="{y(mark)}%" y2="{y(mark)}%"/>'
        f'<text x="-8" y="{y(mark)}%" dy="4" text-anchor="end">{mark:.{y_decimals}f}{unit}</text>'
        for mark in up
    ]
    parts += [f'<text x="{x(mark)}%" y="100%" dy="20">{mark:.{x_decimals}f}{unit}</text>' for mark in across]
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
        f'<style>{STYLE}</style><div class="lc"><p style="opacity: 0.72; margin-bottom: 0.4rem">{escape(y_label)}</p>'
        f'<div style="padding-bottom: 3.25rem"><svg role="img" aria-label="{escape(title)}">'
        f"{''.join(parts)}</svg></div><ul>{''.join(keys)}</ul></div>"
    )
