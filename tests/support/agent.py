"""Made-up conversations of an agent, and a controller trained on them."""

from routing.controller.demo import TOOLS, simulated_rows

API = "/api/v1/projects/study/controller/"
CHATS = simulated_rows()
IMPORTED, FRESH = CHATS[:200], CHATS[200:]


def chat(text, tool=None, **fields):
    """A request, labelled if `tool` is given."""
    row = {"messages": [{"role": "user", "content": text}], "tools": CHATS[0]["tools"], **fields}
    return row | ({"target_tool": tool} if tool else {})


def poison(copies):
    """Each request, sent to the next tool along."""
    names = list(TOOLS)
    return [
        chat(text.format(f"Town{copy}"), names[at - 1])
        for at, name in enumerate(names)
        for text in TOOLS[name][2]
        for copy in range(copies)
    ]
