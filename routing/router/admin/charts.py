"""An evaluation's report as charts. `curve_chart` escapes what it is given."""

from typing import Any

from django.utils.safestring import SafeString, mark_safe

from learning.plots.curves import Curve, curve_chart
from learning.plots.lines import COLOURS

ORANGE, TEAL, GREY = COLOURS[1], COLOURS[2], COLOURS[-1]
# Nothing that costs more than the best model is worth buying, and it would squeeze the rest into a corner.
DEAREST_SHOWN = 1.001


def frontier_chart(report: dict[str, Any]) -> SafeString:
    def point(cost: float, quality: float, name: str = "") -> tuple[float, float, str]:
        return round(100 * cost, 6), 100 * quality, name and f"{name}: quality {quality:.1%} for {cost:.1%} of the cost"

    def line(name: str) -> list[tuple[float, float, str]]:
        return [point(one["cost"], one["quality"]) for one in report[name] if one["cost"] <= DEAREST_SHOWN]

    models = [(one["cost"], one["quality"], name) for name, one in report["models"].items()]
    curves = [
        Curve("Router", line("frontier")),
        Curve("Best fixed mix", line("fixed_mix"), "dashed", ORANGE),
        Curve("One model", [point(*one) for one in models if one[0] <= DEAREST_SHOWN], "", GREY),
        Curve("As served", [point(report["relative_cost"], report["quality"], "As served")], "", TEAL, radius=6),
    ]
    return mark_safe(curve_chart("Quality against cost", curves, "Cost, against the best model's", "Quality", "%"))


def calibration_chart(report: dict[str, Any]) -> SafeString:
    text = "Predicted {predicted:.2f}, scored {actual:.2f} on {count:,} scores"
    bins = [(one["predicted"], one["actual"], text.format(**one)) for one in report["calibration"]]
    curves = [Curve("Perfect", [(0, 0, ""), (1, 1, "")], "dashed", GREY), Curve("Router", bins)]
    return mark_safe(curve_chart("Actual against predicted scores", curves, "Predicted score", "Actual score"))
