from datetime import UTC, datetime

import pytest

from tiebreak import values
from tiebreak.errors import BadInput


@pytest.mark.parametrize(
    "spelling",
    [
        *("2025-03-31T14:00:00Z", "2025-03-31 16:00+02:00", "2025/03/31 14:00", "31.03.2025 14:00", "3/31/25 2:00 PM"),
        *("Mon, 31 Mar 2025 14:00:00 GMT", "March 31, 2025 4pm GMT+2", "1743429600", "1743429600000", 1743429600.0),
    ],
)
def test_a_time_in_any_spelling(spelling):
    assert values.moment({"time": spelling}, "time") == datetime(2025, 3, 31, 14, tzinfo=UTC)


def test_the_order_of_day_and_month_is_never_guessed():
    record = {"time": "01/02/2024"}
    with pytest.raises(BadInput, match="day or the month first"):
        values.moment(record, "time")
    assert [values.moment(record, "time", order).month for order in values.DATE_ORDERS] == [2, 1]
    assert values.moment({"time": "2024/01/02"}, "time", "dmy").month == 1


@pytest.mark.parametrize("spelling", ["March", "12", "yesterday", "14:00", "31 March 2025 14:00 CST", "45/45/2024"])
def test_part_of_a_time_is_refused(spelling):
    with pytest.raises(BadInput, match="time"):
        values.moment({"time": spelling}, "time")


@pytest.mark.parametrize(
    ("spelling", "high", "number"),
    [("0,8", 1, 0.8), ("80 %", 1, 0.8), ("1,000", 1, 1), ("1.234", 1e9, 1.234), ("1.234,5", 1e9, 1234.5)],
)
def test_numbers_as_spreadsheets_write_them(spelling, high, number):
    assert values.number({"n": spelling}, "n", 0, high) == number


def test_a_separator_that_could_be_either_is_refused():
    assert [values.whole_number({"n": one}, "n", 1, 10**9) for one in ("1,234", "1 234", "1.234")] == [1234] * 3
    with pytest.raises(BadInput, match="could be 1000 or 1;"):
        values.whole_number({"n": "1.000"}, "n", 1, 10**9)
    with pytest.raises(BadInput, match=r"could be 1234 or 1\.234"):
        values.number({"n": "1,234"}, "n", 0, 10**9)


def test_na_is_a_missing_number_but_a_real_text():
    record = {"n": "NA"}
    assert (values.number(record, "n", 0, 1), values.moment(record, "n"), values.text(record, "n")) == (
        None,
        None,
        "NA",
    )


def test_a_name_is_the_same_however_its_accents_are_stored():
    assert values.label({"name": "Zoe\u0308"}, "name") == "Zo\xeb"
