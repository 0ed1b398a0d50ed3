"""A small simulated study whose leaderboard hangs on one annotator."""

from support.rows import row


def swayed_study():
    """Three agree on 40 comparisons that the models split evenly. `lefty` always picks the left, where model-beta
    is. Alone on 20 more, they put it ahead; the others give model-alpha the last two."""
    rows = []
    for number in range(62):
        shared = {"model_a": "model-beta", "model_b": "model-alpha", "shown_left": "a", "seconds": 20}
        if number < 40 or number >= 60:
            winner = "ab"[number % 2 or number >= 60]
            rows += [row(number, winner=winner, annotator=f"annotator-{who}", **shared) for who in (1, 2, 3)]
        if number < 60:
            rows.append(row(number, winner="a", annotator="lefty", **shared))
    return rows
