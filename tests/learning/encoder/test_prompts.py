import numpy as np
import pytest

from learning.encoder.encoders import LEXICAL, Pin, load_encoder, pin
from learning.encoder.prompts import encode_prompts, request_of, start_and_end

PARAGRAPH = "The harbour board met in spring and went over the dredging accounts. " * 6
DOCUMENT = "\n\n".join([PARAGRAPH.strip()] * 30)
CHAT = "\n".join(["User: My printer has jammed again.", "Assistant: Did you open its tray?"] * 20)
CHOICE = "The tide is highest at\nA. dawn\nB. noon\nAnswer:"


@pytest.mark.parametrize(
    ("layout", "asked"),
    [
        ("{document}\n\n{}", "Who met in spring?"),
        ("{document}\n\n{}\n", "tl;dr for my manager, who is in a hurry"),
        ("{document}\r\n \r\n{}", CHOICE),
        ("{document}\n\n{}", "Which is later?\n\nA. dawn\n\nB. noon\n\nAnswer:"),
        ("{document}\n\n{}", "Who met in spring?\n\nPlease think step by step."),
        ("{document}\n\n{}", "Why does this fail?\n\n```python\nprint(1 / 0)\n```"),
        ("{document}\n\n{}", "Why does this fail?\n\n```python\nx = 0\n\nprint('the ratio is', 1 / x)\n```"),
        ("{document}\n\n{}", "Prove the bound.\n\nBe brief.\n\nThanks!"),
        ("Here are the minutes:\n\n{document}\n\n{}", "Now prove the bound."),
        ("What We Learned\n\n{document}\n\n{}", "A proof of the bound, by noon."),
        ("Name: Alder\n\n{document}\n\n{}", "Based on the above, prove the bound."),
        ("User: root\nSystem: Debian\n\n{document}\n\n{}", "Prove the bound."),
        ("{pasted_chat}\n\n{}", "Prove the bound."),
        ("{}\n\n{pasted_chat}", "Prove the bound."),
        ("{}\n\n{document}", "You are a helpful assistant.\n\nProve the bound."),
        ("{}\n\n{document}", "I need a proof of the bound."),
        ("{}\n\n{document}", "Summarise these minutes."),
        ("{}\n\n{document}", "誰が春に集まりましたか？"),
        ("{}\n\n{document}", CHOICE),
        ("{}\n\n{document}", "Hello!\n\nCould you shorten this?"),
        ("{one_line}\n{}", CHOICE),
        ("{one_line} {}", "Who was it that met in spring?"),
        ("User: Hello\n\nAssistant: {document}\n\nUser: {}\n\nAssistant:\n", "And in autumn?"),
        ("User: Why?\n\nAssistant: No.\n\nUser: {}\n\n{document}\n\nAssistant:\n", "Translate these minutes."),
    ],
)
def test_the_request_is_found_beside_a_document(layout, asked):
    prompt = layout.format(asked, document=DOCUMENT, one_line=" ".join(DOCUMENT.split()), pasted_chat=CHAT)
    assert request_of(prompt) == asked


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("Prove the bound.", "Can you let me know by Friday?"), ("Fasse den Text zusammen.", PARAGRAPH.strip())],
)
def test_in_doubt_both_ends_are_taken(opening, closing):
    assert request_of(f"{opening}\n\n{DOCUMENT}\n\n{closing}") == f"{opening}\n\n{closing}"


@pytest.mark.parametrize("prompt", ["", "A note.\n\nWho wrote it?", PARAGRAPH * 4 + "Who met?\n"])
def test_a_short_prompt_or_one_paragraph_is_all_request(prompt):
    assert request_of(prompt) == prompt


@pytest.mark.parametrize("piece", ["x", " ", "\n", "- \n\n", "?\n", "User: \n", "。", "a. ", "```\n\n"])
def test_any_long_text_gives_a_request_of_bounded_length(piece):
    prompt = piece * 100_000
    assert 0 < len(request_of(prompt)) < 3000


def test_a_vector_is_mostly_the_request_s_and_sees_the_start_too():
    encode = load_encoder(pin(LEXICAL)).encode
    prompts = [
        "Explain tides",
        f"{DOCUMENT}\n\nExplain tides",
        f"Salt and tar and rope.\n\n{DOCUMENT}\n\nExplain tides",
    ]
    alone, beside, other_start = encode_prompts(prompts, encode, pin(LEXICAL))
    assert alone == pytest.approx(encode(prompts[:1])[0])
    assert alone @ beside == pytest.approx(3 / np.sqrt(10), abs=0.01)
    assert beside @ other_start < 0.9999


def test_a_version_without_a_revision_reads_a_prompt_as_any_text():
    old, prompts = Pin(LEXICAL, ""), [f"{DOCUMENT}\n\nExplain tides"]
    encode = load_encoder(old).encode
    assert np.array_equal(encode_prompts(prompts, encode, old), encode(prompts))


def test_ends_keep_to_their_length():
    assert [start_and_end("0123456789", size) for size in (10, 7)] == ["0123456789", "012\n789"]
