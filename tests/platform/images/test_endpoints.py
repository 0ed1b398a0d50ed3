"""Pictures in the calls of `generate` and `judge`."""

import pytest

from support.picture_rows import asking, key_of, part, png, showing, text
from support.stand_in import completion, verdict
from tiebreak.chat import picture_name, url_part
from tiebreak.images.cleaning import clean


def sent(colour):
    return url_part(clean(png(colour)).data_url)


def questions(count):
    return [{"prompt": asking("red", f"Question {number}?")["prompt"]} for number in range(count)]


@pytest.fixture
def generate(command, stand_in):
    stand_in.answer = lambda _: completion("Red.")
    return lambda *flags: command("generate", "study", "--endpoint", "new", *flags)


def test_generate_sends_each_picture_in_a_turn_of_the_users(load, endpoint, generate, stand_in):
    drawn = [{"role": "user", "content": "Draw."}, *showing("green"), *asking("red", "Like this?")["prompt"]]
    load([{"prompt": drawn}])
    endpoint("new")
    assert generate()["generated"] == 1
    name = picture_name(key_of("green"))
    assert stand_in.bodies[0]["messages"] == [
        {"role": "user", "content": "Draw."},
        {"role": "assistant", "content": f"Here:{name}"},
        {"role": "user", "content": [text(name), sent("green"), text("\n"), sent("red"), text("Like this?")]},
    ]


def test_a_judge_sees_each_picture_in_its_own_section(load, endpoint, command, stand_in):
    load([asking("red", response_a=showing("green", "Stray \ufffc"), response_b="Mine \ufffc has none.")])
    endpoint("judge")
    stand_in.answer = lambda _: verdict("tie")
    assert command("judge", "study", "--endpoint", "judge")["judged"] == 1
    sections = set()
    for body in stand_in.bodies:
        before, first, between, second, _ = body["messages"][-1]["content"]
        assert (first, second, before["text"].splitlines()[-1][:12]) == (sent("red"), sent("green"), "BEGIN PROMPT")
        sections.add(between["text"].splitlines()[-2][:16])
    assert sections == {"BEGIN RESPONSE A", "BEGIN RESPONSE B"}


def test_the_estimate_counts_pictures(load, endpoint, generate):
    load([{"prompt": [{"role": "user", "content": [part("red"), part("blue"), text("Which?")]}]}])
    endpoint("new")
    [estimate] = generate("--dry-run")["estimate"]["endpoints"]
    assert 2 * 255 < estimate["input_tokens"] < 2 * 255 + 50


@pytest.mark.parametrize(("tokens", "least"), [(300, 12), (8500, 5)])
def test_the_cap_holds_whatever_a_server_counts_for_a_picture(load, endpoint, generate, stand_in, tokens, least):
    load(questions(12))
    endpoint("new", "--price-in", "10", "--price-out", "0", "--concurrency", "12")
    stand_in.answer = lambda _: completion("Red.", usage={"prompt_tokens": tokens, "completion_tokens": 1})
    report = generate("--max-cost", "0.75")
    assert least <= report["generated"] == len(stand_in.requests)
    assert report["cost"] <= 0.75
