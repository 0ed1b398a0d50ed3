import pytest

from routing.controller.engine.samples import Sample, Tool
from routing.controller.engine.text import bucket, read_request, read_tool, words_of


def test_identifiers_are_taken_apart_and_word_forms_meet():
    assert words_of("getHTTPStatus of the stock_prices, naïve 42", 9) == [
        "get",
        "http",
        "status",
        "stock",
        "prices",
        "naïve",
    ]
    assert bucket("prices") == bucket("price") == bucket("pricing") != bucket("prince")


def test_a_request_keeps_twelve_messages_sixteen_calls_and_its_query():
    calls = [{"role": "assistant", "content": "", "tool_calls": [{"function": {"name": str(at)}}]} for at in range(20)]
    request = read_request(Sample("k", "g", [{"role": "user", "content": "Add 2.5 and 7"}, *calls]))
    assert (len(request.messages), request.calls[0], request.calls[-1]) == (12, "19", "4")
    assert (request.query, request.numbers) == ("Add 2.5 and 7", 2)


@pytest.mark.parametrize("parameters", [{"properties": []}, {"properties": {"a": None}, "required": True}])
def test_an_odd_schema_is_read(parameters):
    assert read_tool(Tool("t", "", parameters)).required_words == set()
