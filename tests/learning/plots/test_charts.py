import re

import pytest

from learning.plots.charts import MAX_ROWS, heat_map, interval_plot, line_chart, rating_ticks
from learning.stats.ranking.standings import rating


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
    assert rating_ticks(*ends) == expected


def test_the_heat_map_tells_seen_from_predicted_and_not_comparable():
    html = heat_map(
        {
            "models": ['<img "a">', "b", "c"],
            "observed": [[None, 0.75, None], [0.25, None, None], [None, None, None]],
            "predicted": [[None, 0.7, 0.9], [0.3, None, None], [0.1, None, None]],
            "votes": [[0, 4, 0], [4, 0, 0], [0, 0, 0]],
        }
    )
    for part in ('votes 4, predicted 70%">75<', ">25<", ">(90)<", "b against c: not comparable", "&lt;img &quot;a"):
        assert part in html
    assert "<img" not in html


def test_lines_sit_where_the_numbers_say_and_break_at_gaps():
    html = line_chart("Title", list("abcde"), {"<img>": [0, 10, None, 30, 40]})
    assert 'd="M0.0 100.0L25.0 75.0M75.0 25.0L100.0 0.0"' in html
    assert "<img" not in html
    assert line_chart("Title", ["a"], {"one": [1000]}).count("<circle") == 1
    assert "105%" not in line_chart("Title", ["a"], {"all": [100]}, "%")
    assert line_chart("Title", ["a"], {"none": [None]}) == ""
