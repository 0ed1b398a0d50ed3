from typing import Any

from django.conf import settings
from django.core.management import CommandParser

from tiebreak.cli import commands
from tiebreak.errors import BadInput
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.sso import accounts


class Command(commands.Command):
    help = "List the accounts that use single sign-on. It also unlinks one, and settles a change of issuer."

    def add_arguments(self, parser: CommandParser) -> None:
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--unlink", metavar="NAME", help="Part this account from its person. Its roles stay.")
        action.add_argument(
            "--issuer-moved",
            action="store_true",
            help="The same provider has a new address, and everyone keeps their subject and their account.",
        )
        action.add_argument(
            "--issuer-replaced", action="store_true", help="The provider is another one. Unlink the old one's accounts."
        )

    def run(self, **options: Any) -> dict[str, Any]:
        moved = unlinked = 0
        if options["unlink"] is not None:
            unlinked = accounts.unlink(accounts.identity_named(options["unlink"]), actor=COMMAND_LINE)
        elif options["issuer_moved"] or options["issuer_replaced"]:
            if not settings.SSO:
                raise BadInput("Single sign-on is off. Set TIEBREAK_OIDC_ISSUER to the new issuer first.")
            if options["issuer_moved"]:
                moved = accounts.move_to_issuer(settings.SSO.issuer, actor=COMMAND_LINE)
            else:
                unlinked = accounts.unlink(accounts.under_other_issuers(settings.SSO.issuer), actor=COMMAND_LINE)
        listed = [
            {
                "name": identity.user.username,
                "email": identity.user.email,
                "issuer": identity.issuer,
                "subject": identity.subject,
                "last_sign_in": identity.last_sign_in,
            }
            for identity in accounts.linked_identities().select_related("user").order_by("user__username")
        ]
        return {"moved": moved, "unlinked": unlinked, "accounts": listed}

    def show(self, result: dict[str, Any]) -> None:
        for done in ("moved", "unlinked"):
            if result[done]:
                self.say(f"Accounts {done}: {result[done]:,}.")
        rows = [
            (one["name"], one["email"], one["issuer"], f"{one['last_sign_in']:%Y-%m-%d}") for one in result["accounts"]
        ]
        if rows:
            self.table(("Name", "E-mail", "Issuer", "Last sign-in"), rows, left=("Name", "E-mail", "Issuer"))
        else:
            self.say("No account uses single sign-on.")
