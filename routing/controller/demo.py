"""Trains the demo's controller on simulated conversations, with an encoder that needs no download."""

import random
from typing import Any

from learning.demo import steps
from learning.demo.steps import command
from learning.encoder.encoders import LEXICAL
from routing.controller import replay
from routing.controller.models import KIND
from tiebreak.projects.models import Project

# Each tool's description, its parameter, and requests for it, few of which use the description's words.
TOOLS = {
    "get_weather": (
        "Get the weather forecast for a city",
        "city",
        ("What is the weather in {}?", "Do I need an umbrella in {}?", "How cold will it be in {} tonight?"),
    ),
    "find_trains": (
        "Search the timetable for trains to a station",
        "station",
        ("Find trains to {}", "How do I get to {} by rail?", "When is the last departure for {}?"),
    ),
    "book_hotel": (
        "Book a hotel room in a city",
        "city",
        ("Book a hotel in {}", "I need somewhere to sleep in {}", "Reserve two nights in {} for me"),
    ),
    "convert_currency": (
        "Convert an amount into the currency of a place",
        "place",
        ("Convert 50 dollars to the currency of {}", "What is my money worth in {}?", "Exchange rate for {}, please"),
    ),
    "add_to_calendar": (
        "Add an event to the calendar",
        "title",
        ("Add my trip to {} to the calendar", "Block out Friday for {}", "Remind me about the meeting in {}"),
    ),
}
# Tools that are on offer and never needed.
SPARE = {"send_email": "Send an email", "play_music": "Play a song", "translate": "Translate a text"}
SMALL_TALK = ("Thanks, the hotel in {} was lovely", "Write a haiku about the weather in {}", "How do you spell {}?")
CITIES = ("Oslo", "Lima", "Kyoto", "Accra", "Porto", "Hanoi", "Quito", "Tunis", "Perth", "Turin", "Leeds", "Delhi")
# Each simulated agent, and how often it takes a wrong step.
SOURCES = {"demo-small": 0.08, "demo-large": 0.02}
IMPORTED, LIVE = 200, 16


def simulated_rows() -> list[dict[str, Any]]:
    """Return a chat for every request about every city, shuffled."""
    draw = random.Random(0)
    requests = [(name, text) for name, (*_, texts) in TOOLS.items() for text in texts]
    requests += [("", text) for text in SMALL_TALK]
    chats = [_chat(name, text, city, draw) for name, text in requests for city in CITIES]
    draw.shuffle(chats)
    return chats


def _chat(name: str, request: str, city: str, draw: random.Random) -> dict[str, Any]:
    source = draw.choice(list(SOURCES))
    if draw.random() < SOURCES[source]:
        name = draw.choice(list(TOOLS))
    answer: dict[str, Any] = {"role": "assistant", "content": "" if name else "Gladly."}
    if name:
        answer["function_call"] = {"name": name, "arguments": {TOOLS[name][1]: city}}
    tools = [
        {"name": tool, "description": text, "parameters": {"type": "object", "properties": {field: {"type": "string"}}}}
        for tool, (text, field, _) in TOOLS.items()
    ]
    tools += [{"name": tool, "description": text} for tool, text in SPARE.items()]
    labels: dict[str, float] = {
        "target_permission": name in ("book_hotel", "add_to_calendar"),
        "target_think": "haiku" in request,
    }
    if name:
        labels["target_latency_s"] = round(draw.gauss(3 if name == "book_hotel" else 1, 0.2), 2)
    messages = [{"role": "user", "content": request.format(city)}, answer]
    return {"messages": messages, "tools": tools, "source_model": source, **labels}


def train_controller(project: Project) -> None:
    replay.add(project, replay.parse_live_samples(simulated_rows()[-LIVE:]))
    command("controller", "train", project.slug, "--encoder", LEXICAL, "--epochs", "4")


steps.register(
    steps.import_step("demo-simulated-conversations.jsonl", lambda _: simulated_rows()[:IMPORTED], "conversations")
)
steps.register(steps.training_step("Training a controller", KIND, train_controller, needs_torch=True))
