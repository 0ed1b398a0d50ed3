"""Reliability drawn with the styles of `learning.plots`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from learning.plots import heatmap, lines
from tiebreak.admin.cells import badge

STYLE = mark_safe(f"<style>{lines.STYLE}{heatmap.STYLE}</style>")
MAX_MODELS = 12
# A change this likely, either way, is called one.
SURE = 0.95


def band_chart(name: str, times: Sequence[str], points: Sequence[Sequence[float]]) -> SafeString:
    """`points` are (low, mean, high). Every chart runs from 0 to 100%, so that they compare at a glance."""
    last = len(points) - 1
    low, mean, high = (
        [f"{100 * at / last:.1f} {100 * (1 - value):.1f}" for at, value in enumerate(series)]
        for series in zip(*points, strict=True)
    )
    grid = format_html_join(
        "",
        '<line x2="100%" y1="{0}%" y2="{0}%"/><text x="-8" y="{0}%" dy="4" text-anchor="end">{1}%</text>',
        [(100 - mark, mark) for mark in (0, 50, 100)],
    )
    days = [(100 * at // last, datetime.fromisoformat(times[at])) for at in (0, last // 2, last)]
    axis = format_html_join("", '<text x="{}%" y="100%" dy="20">{} {}</text>', [(x, t.day, f"{t:%b}") for x, t in days])
    return format_html(
        '<div class="lc"><div><svg role="img" aria-label="Reliability of {} over time">{}{}'
        '<svg class="fb-line" viewBox="0 0 100 100" preserveAspectRatio="none">'
        '<path class="fb-band" d="M{}Z"/><path d="M{}"/></svg></svg></div></div>',
        *(name, grid, axis, "L".join([*high, *reversed(low)]), "L".join(mean)),
    )


def heat_rows(report: dict[str, Any]) -> dict[str, Any]:
    """The busiest models, the most reliable first, and a row of cells for each category that has one of them."""
    totals = report["overall"]["models"]
    busiest = sorted(totals, key=lambda model: (-totals[model]["samples"], model))[:MAX_MODELS]
    models = sorted(busiest, key=lambda model: -totals[model]["reliability"])
    rows = [
        (name, [_cell(one["models"].get(model)) for model in models])
        for name, one in sorted(report["categories"].items())
        if not one["models"].keys().isdisjoint(models)
    ]
    return {"models": models, "rows": rows, "left_out": len(totals) - len(models)}


def _cell(one: dict[str, Any] | None) -> SafeString:
    if one is None:
        return mark_safe('<td class="hm-unmet" title="No thumbs">–</td>')
    mean = one["reliability"]
    return format_html(
        '<td class="{}" style="--hm-tint: {}%" title="95% interval: {}">{} <small>{}</small></td>',
        *("hm-won" if mean >= 0.5 else "hm-lost", round(heatmap.FULL_TINT * abs(2 * mean - 1))),
        *(f"{one['low']:.0%} to {one['high']:.0%}", f"{mean:.0%}", f"{one['samples']:,}"),
    )


def interval(one: dict[str, Any]) -> SafeString:
    return format_html(
        '<span class="fb-interval{}" aria-hidden="true"><i style="left:{};width:{}"></i><b style="left:{}"></b></span>',
        " fb-weak" if one["reliability"] < 0.5 else "",
        *(f"{one[name]:.1%}" for name in ("low", "ci_width", "reliability")),
    )


def lift_badge(change: dict[str, float]) -> SafeString:
    tone = "good" if change["probability"] >= SURE else "bad" if change["probability"] <= 1 - SURE else "plain"
    return badge(f"{100 * change['lift']:+.1f} points".replace("-", "−"), tone)
