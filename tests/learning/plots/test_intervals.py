import re

import pytest

from learning.plots.intervals import MAX_ROWS, interval_plot, ticks
from learning.stats.standings import rating


def standing(name, score, reach=0.5):
    bounds = {"low": score - reach, "high": score + reach, "rank_low": 1, "rank_high": 2, "group": 1}
    return {"name": name, "score": score, "rating": rating(score), "rank": 1, "votes": 1200, **bounds}


def test_marks_sit_where_the_numbers_say():
    html = interval_plot([standing("a", 0.5), standing("b", -0.5)])
    assert re.findall(r'ip-bar" x1="(.*?)%" x2="(.*?)%"', html) == [("50.00", "96.30"), ("3.70", "50.00")]
    assert re.findall(r'cx="(.*?)%"', html) == ["73.15", "26.85"]
    assert "1000 to 1174" in html
    assert "1–2" in html
    assert "group 1" not in html
    assert "group 2" in interval_plot([standing("a", 0.5), standing("b", 0) | {"group": 2}])


def test_names_stay_text():
    html = interval_plot([standing('<img src="x">', 0, reach=0)])
    assert "<img" not in html
    assert "&lt;img" in html


def test_a_very_long_board_says_that_it_is_cut():
    html = interval_plot([standing(str(number), 0) for number in range(MAX_ROWS + 1)])
    assert html.count("<circle") == MAX_ROWS
    assert "The best 500 of 501 models." in html


@pytest.mark.parametrize(
    ("ends", "expected"),
    [((790, 1250), [800, 900, 1000, 1100, 1200]), ((999, 1001), [999, 1000, 1001]), ((-900, 2400), [0, 1000, 2000])],
)
def test_ticks_are_few_and_round(ends, expected):
    assert ticks(*ends) == expected
