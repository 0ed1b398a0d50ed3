from typing import Any

from django.core.management import CommandParser

from tiebreak.cli import commands
from tiebreak.errors import BadInput
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project
from tiebreak.projects.invites import MAX_DAYS, MAX_USES, create_invite, expiry_after, invite_url
from tiebreak.projects.models import Role


class Command(commands.Command):
    help = "Make an invite link. It is printed once and stored only as a hash."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("name", nargs="?", default="", help="Make it this annotator's own link, with no sign-up.")
        parser.add_argument("--role", default="annotator", choices=[Role.ANNOTATOR.value, Role.CURATOR.value])
        parser.add_argument("--days", type=int, help="How long the link works (default: until revoked).")
        parser.add_argument("--max-uses", type=int)
        commands.add_base_url(parser)

    def run(self, **options: Any) -> dict[str, Any]:
        days, max_uses = options["days"], options["max_uses"]
        for flag, number, most in (("--days", days, MAX_DAYS), ("--max-uses", max_uses, MAX_USES)):
            if number is not None and not 1 <= number <= most:
                raise BadInput(f"{flag} runs from 1 to {most:,}.")
        _, secret = create_invite(
            find_project(options["project"]),
            options["role"],
            actor=COMMAND_LINE,
            name=options["name"],
            expires=expiry_after(days),
            max_uses=max_uses,
        )
        return {"url": invite_url(secret, options["base_url"])}

    def show(self, result: dict[str, Any]) -> None:
        self.say(result["url"])
