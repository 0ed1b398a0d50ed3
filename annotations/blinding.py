"""What an annotator may see of a chat, on a page or through the API."""

from annotations.models import Assignment
from annotations.options import CollectingOptions
from tiebreak.chat import Message, separate_reasoning


def shown_messages(messages: list[Message], assignment: Assignment) -> list[Message]:
    """Return copies with no model's name, and with no reasoning unless the project shows it."""
    shown = [separate_reasoning(message) for message in messages]
    for message in shown:
        if message["role"] == "assistant":
            # Logs put the model's name here.
            message.pop("name", None)
        if "reasoning_content" in message and not CollectingOptions.of(assignment.annotator.project).show_reasoning:
            del message["reasoning_content"]
    return shown
