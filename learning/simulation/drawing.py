"""A simulation's curves, for a terminal and as a page."""

from html import escape
from typing import Any

from learning.plots.lines import line_chart

HEIGHT, WIDTH = 12, 60
MARKS = "*o"
TITLES = {
    "tau": "Order of the models (Kendall's tau against the truth)",
    "accuracy": "Share of comparisons whose consensus is right",
}
STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }
body { max-width: 52rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; } h2 { font-size: 1rem; margin-top: 2rem; } small, dt { opacity: 0.72; }
dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(10rem, 1fr)); gap: 0.5rem; font-size: 0.85rem; }
dd { margin: 0; font-weight: 600; }
"""


def terminal_curve(result: dict[str, Any]) -> str:
    """Tau against votes, in ASCII."""
    series = {name: curve["tau"] for name, curve in result["curves"].items()}
    values = [value for taus in series.values() for value in taus]
    high, most = max(values), result["votes"][-1]
    if high == min(values):
        # A flat curve still needs an axis, and tau ends at -1.
        high = max(high, -0.9)
        values.append(high - 0.1)
    span = high - min(values)
    grid = [[" "] * (WIDTH + 1) for _ in range(HEIGHT + 1)]
    for mark, taus in zip(MARKS, series.values(), strict=False):
        for votes, tau in zip(result["votes"], taus, strict=True):
            row, column = grid[round(HEIGHT * (high - tau) / span)], round(WIDTH * votes / most)
            row[column] = mark if row[column] in (" ", mark) else "#"
    lines = [f"{high - span * at / HEIGHT:6.3f} |{''.join(row)}".rstrip() for at, row in enumerate(grid)]
    keys = [f"{mark} {name}" for mark, name in zip(MARKS, series, strict=False)] + ["# both"] * (len(series) - 1)
    axis = [f"{'+':>8}{'-' * (WIDTH + 1)}", f"{0:>9}{f'{most:,} votes':>{WIDTH}}", f"{'':8}{'   '.join(keys)}"]
    return "\n".join([TITLES["tau"], *lines, *axis])


def html_page(result: dict[str, Any]) -> str:
    """It stands alone, and loads nothing."""
    labels, charts = [f"{votes:,}" for votes in result["votes"]], ""
    for key, title in TITLES.items():
        chart = line_chart(title, labels, {name: curve[key] for name, curve in result["curves"].items()})
        charts += f"<h2>{escape(title)}, by votes spent</h2>{chart}"
    settings = "".join(
        f"<div><dt>{escape(name)}</dt><dd>{escape(str(value))}</dd></div>" for name, value in result["study"].items()
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Simulated study</title><style>{STYLE}</style><h1>Simulated study</h1>"
        f"<p>{escape(result['verdict'])}</p><small>{escape(result['note'])}</small>"
        f"{charts}<h2>Settings</h2><dl>{settings}</dl></html>"
    )
