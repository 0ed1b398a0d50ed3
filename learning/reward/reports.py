"""A reward model's figures in words, for the terminal and the admin."""

from typing import Any

FORCE_HINT = ", or train with --force"
UNPROVEN = f"A reward model serves once it beats guessing. Collect votes on more prompts{FORCE_HINT}."


def summary(figures: dict[str, Any], scope: str = "") -> str:
    """`figures` come from `network.examples.measure`."""
    if figures["accuracy"] is None:
        return f"No {scope}comparison has a winner, so there is no accuracy to report."
    text = (
        "Accuracy {accuracy:.1%}, where the longer one wins {longer_wins:.1%}, on {decisive:,} {scope}comparisons with "
        "a winner. Log loss {log_loss:.3f}, where guessing gives 0.693. Prompts: {prompts:,}."
    )
    return text.format(scope=scope, **figures)
