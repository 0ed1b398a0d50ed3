from typing import Any

from django.core.management import CommandParser

from annotations.crowds.entry import TERMS, create_link, entry_url
from annotations.crowds.models import EntryLink
from tiebreak.cli import commands
from tiebreak.errors import BadInput
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project
from tiebreak.projects.credentials import revoke
from tiebreak.text import shorten, storable


class Command(commands.Command):
    help = "Make an entry link for paid workers, given --consent, --quota and --completion-code. It is printed once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        for field in EntryLink._meta.fields:
            if field.name in TERMS:
                parser.add_argument(f"--{field.name.replace('_', '-')}", help=str(field.help_text))
        commands.add_base_url(parser)
        parser.add_argument("--revoke", metavar="LINK", help="Close this link instead. Give its id or its address.")

    def run(self, **options: Any) -> dict[str, Any]:
        project = find_project(options["project"])
        if given := options["revoke"]:
            start = storable(given).partition("?")[0].rstrip("/").rpartition("/")[2][:8]
            links: list[Any] = [link for link in project.entry_links.all() if start in (str(link.pk), link.prefix)]
            if not links:
                raise BadInput(f"{project.slug} has no entry link {shorten(given)!r}.")
            revoke(links[0], actor=COMMAND_LINE)
            return {"id": links[0].pk, "revoked": links[0].revoked}
        terms = {name: options[name] for name in TERMS if options[name] is not None}
        link, secret = create_link(project, actor=COMMAND_LINE, **terms)
        return {"id": link.pk, "url": entry_url(secret, options["base_url"])}

    def show(self, result: dict[str, Any]) -> None:
        self.say(result.get("url", "The link is revoked."))
