from learning.plots.heatmap import heat_map
from learning.plots.lines import line_chart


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
