import numpy as np
import pytest

from routing.controller.engine.gate import COLUMNS, Scores, decide

ROWS = 200


def scores(tool, think=0.75, value=0.5):
    """`tool` is the share of rows whose choice is right."""
    table = np.full((ROWS, len(COLUMNS)), np.nan)
    for name, column in {"tool": np.arange(ROWS) < tool * ROWS, "think": think, "value": value}.items():
        table[:, COLUMNS.index(name)] = column
    return Scores(table, np.arange(ROWS))


@pytest.mark.parametrize(
    ("candidate", "active", "decision", "reason"),
    [
        (scores(0.9), None, "swap", "Better than the similarity baseline"),
        (scores(0.7), None, "no-improvement", "Not clearly better than the similarity baseline"),
        (scores(0.7, think=1), None, "swap", "Better than the similarity baseline"),
        (scores(0.695, think=1), None, "no-improvement", "baseline: tool accuracy -0.0050"),
        (scores(0.6), scores(0.3), "regression", "Worse than the similarity baseline"),
        (scores(0.9), scores(0.8), "swap", "Better than version 1"),
        (scores(0.9), scores(0.9), "no-improvement", "Not clearly better than version 1"),
        (scores(0.8, think=1), scores(0.9), "regression", "Worse than version 1: tool accuracy"),
        (scores(1, think=0.7), scores(0.8), "regression", "Worse than version 1: think score"),
        (scores(1, think=0.74), scores(0.8), "swap", "Better than version 1"),
    ],
)
def test_a_candidate_must_beat_both_and_no_gain_covers_for_a_loss(candidate, active, decision, reason):
    verdict = decide(candidate, scores(0.7), active and ("version 1", active), 0.002)
    assert verdict.decision == decision
    assert reason in verdict.reason
