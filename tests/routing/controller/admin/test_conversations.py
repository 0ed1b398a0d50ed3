from routing.controller.models import Conversation
from tiebreak.projects.configuring import find_or_create_project

MARKUP = "<img src=x>secret"
LIST = "/admin/p/study/controller/conversation/"


def test_a_conversation_is_shown_as_text_to_its_own_curators_alone(load, signed_in):
    call = {"role": "assistant", "tool_calls": [{"name": MARKUP, "arguments": MARKUP}]}
    row = {"messages": [{"role": "user", "content": MARKUP}, call], "tools": [{"name": MARKUP, "description": MARKUP}]}
    load(
        [row | {"id": MARKUP, "model": MARKUP, "image_paths": [MARKUP], "target_latency_s": 2.5}],
        "--kind",
        "conversations",
    )
    detail = f"{LIST}{Conversation.objects.get().pk}/change/"
    web, stranger = signed_in("curator"), signed_in("curator", "stranger", find_or_create_project("other"))
    for url in (LIST, f"{LIST}?q=secret", detail):
        page = web.get(url).text
        assert "&lt;img src=x" in page
        assert "<img src=x" not in page
        assert "&lt;img src=x" not in stranger.get(url, follow=True).text
    assert "latency_s: 2.5" in page


def test_an_earlier_attempt_is_marked(load, signed_in):
    load([{"feature_text": "Login", "success": success} for success in (False, True)], "--kind", "conversations")
    assert signed_in("curator").get(LIST).text.count(">superseded<") == 1
