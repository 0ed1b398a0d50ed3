from routing.prompts import PromptReader

QUESTION = "Which month was it?"
PROMPT = "The harbour board met in spring. " * 40 + f"\n\n{QUESTION}"


def test_a_new_version_finds_the_request_and_keeps_both_ends_of_a_text():
    reader = PromptReader()
    assert (reader.request(PROMPT), reader.cut(PROMPT, 8)) == (QUESTION, "The \nit?")


def test_a_version_from_the_first_release_reads_a_whole_prompt_from_its_start():
    reader = PromptReader(finds_requests=False)
    assert (reader.request(PROMPT), reader.cut(PROMPT, 8)) == (PROMPT, "The harb")
