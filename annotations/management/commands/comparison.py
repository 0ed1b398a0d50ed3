from typing import Any

from django.core.management import CommandParser

from annotations import ledger
from annotations.exports.messages import as_text
from annotations.models import Comparison, Response
from annotations.votes import winner_name
from tiebreak.chat import response_text
from tiebreak.cli import commands
from tiebreak.errors import BadInput
from tiebreak.projects.configuration import find_project
from tiebreak.projects.models import Project
from tiebreak.text import shorten


class Command(commands.Command):
    help = "Show the comparison behind an exported row: its texts, its models and its votes."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("id", type=int, help="The row's comparison_id, from export --with-ids.")

    def run(self, **options: Any) -> dict[str, Any]:
        return describe(find_project(options["project"]), options["id"])

    def show(self, result: dict[str, Any]) -> None:
        self.say(f"Prompt: {shorten(result['prompt'] or result['prompt_id'], 200)}")
        for side in "ab":
            response = result[f"response_{side}"]
            self.say(f"{side.upper()}, by {response['model'] or 'no named model'}: {shorten(response['text'], 200)}")
        for vote in result["votes"]:
            source = f"import {vote['batch']}" if vote["batch"] else "this project"
            who = vote["annotator"] or "no named annotator"
            self.say(f"A {vote['purpose']} by {who}, from {source}: {vote['winner']}, with weight {vote['weight']:.2f}")


def describe(project: Project, number: int) -> dict[str, Any]:
    if (comparison := Comparison.objects.filter(project=project, pk=number).first()) is None:
        raise BadInput(f"{project.slug} has no comparison {number}. It may have been retracted, erased or merged.")
    prompt = comparison.prompt
    votes = ledger.standing(project).filter(comparison=comparison).annotate(weight=ledger.weight(project))
    columns = ("annotator__name", "purpose", "preference", "both_bad", "count", "weight", "batch", "reason")
    return {
        "id": number,
        "prompt": as_text(prompt.messages) if prompt.chat else prompt.text,
        "prompt_id": prompt.external_id,
        "response_a": _response(comparison.response_a),
        "response_b": _response(comparison.response_b),
        "votes": [
            {
                "annotator": vote.pop("annotator__name"),
                "winner": winner_name(vote["preference"], vote.pop("both_bad")),
                **vote,
            }
            for vote in map(dict, votes.order_by("pk").values(*columns))
        ],
    }


def _response(response: Response) -> dict[str, str]:
    return {"model": response.model, "text": response_text(response.messages)}
