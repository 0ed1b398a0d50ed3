"""Win rates as a heat map: an HTML table with no script, in its page's font and text colour."""

from html import escape
from importlib.resources import files

from learning.stats.standings import WinRates

STYLE = files("learning.plots").joinpath("heatmap.css").read_text("utf-8")
# As many as a page has room for; ask `Ranking.win_rates` for this many.
MAX_MODELS = 20
# The strongest tint, in percent, on which text is still easy to read.
FULL_TINT = 62


def heat_map(rates: WinRates) -> str:
    """HTML with its own style. Columns carry only the rows' numbers, so that long names cost no width."""
    names = [escape(name) for name in rates["models"]]
    heads = "".join(f'<th scope="col"><abbr title="{name}">{at + 1}</abbr></th>' for at, name in enumerate(names))
    rows = "".join(
        f'<tr><th scope="row" title="{name}"><span>{row + 1}</span><bdi>{name}</bdi></th>'
        + "".join(_cell(rates, row, column) for column in range(len(names)))
        + "</tr>"
        for row, name in enumerate(names)
    )
    return (
        f'<style>{STYLE}</style><div class="hm" role="region" aria-label="Win rates" tabindex="0">'
        f'<table style="--hm-columns: {len(names)}"><thead><tr><th scope="col">Model</th>{heads}</tr></thead>'
        f"<tbody>{rows}</tbody></table></div>"
        '<p class="hm-key">The row\'s share of its votes against the column, in percent; a tie is half a win. '
        "Figures in brackets are predicted, for models that never met.</p>"
    )


def _cell(rates: WinRates, row: int, column: int) -> str:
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
