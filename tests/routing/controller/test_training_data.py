from routing.controller.training_data import stored_samples

CALL = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "search", "arguments": "{bad"}}]}
ANSWER = {"role": "assistant", "content": "Done."}


def test_votes_for_a_tool_call_become_samples(load, command, project):
    tools = [{"name": "search", "description": "Looks it up"}]
    sides = {"response_a": [CALL], "response_b": [ANSWER], "metadata": {"tools": tools}, "annotator": "annotator-1"}
    load([sides | {"prompt": "Find it", "winner": "a"}, sides | {"prompt": "Hello", "winner": "b"}])
    command("fit", project.slug)
    (sample,) = stored_samples(project)
    assert (sample.messages[0]["content"], sample.correct) == ("Find it", {"search"})
    assert sample.tools[0].description == "Looks it up"
