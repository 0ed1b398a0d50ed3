"""A controller's figures in words, for the terminal and the admin."""

from typing import Any

UNTRAINED = "No controller has passed the gate yet, so the untrained similarity baseline answers."
STOPPED = "No trained controller serves, so the untrained similarity baseline answers."


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def head_figure(figures: dict[str, Any]) -> str:
    """`figures` is an entry of `by_head`."""
    return f"off by {figures['mean_error']:.3g}" if figures["accuracy"] is None else percent(figures["accuracy"])


def summary(figures: dict[str, Any], scope: str = "") -> str:
    """`figures` come from `evaluating.measure`."""
    lines = [f"On {figures['samples']:,} {scope}samples:"]
    if figures["accuracy"] is not None:
        shares = ("accuracy", "baseline_accuracy", "no_tool_recall", "ranking_accuracy")
        text = "  tool: accuracy {}, where the baseline gets {}; no-tool recall {}; ranking accuracy {}"
        lines.append(text.format(*(percent(figures[name]) for name in shares)))
    lines += [f"  {name}: {head_figure(one)}" for name, one in figures["by_head"].items() if name != "tool"]
    return "\n".join(lines)
