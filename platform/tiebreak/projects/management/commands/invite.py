from datetime import timedelta
from typing import Any

from django.core.management import CommandParser
from django.utils import timezone

from tiebreak import commands
from tiebreak.errors import BadInput
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuring import find_project
from tiebreak.projects.invites import MOST_DAYS, MOST_USES, create_invite, invite_url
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
        for flag, number, most in (("--days", days, MOST_DAYS), ("--max-uses", max_uses, MOST_USES)):
            if number is not None and not 1 <= number <= most:
                raise BadInput(f"{flag} runs from 1 to {most:,}.")
        _, secret = create_invite(
            find_project(options["project"]),
            options["role"],
            actor=COMMAND_LINE,
            name=options["name"],
            expires=timezone.now() + timedelta(days=days) if days else None,
            max_uses=max_uses,
        )
        return {"url": invite_url(secret, options["base_url"])}

    def show(self, result: dict[str, Any]) -> None:
        self.say(result["url"])
