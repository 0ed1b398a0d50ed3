from typing import Any

from tiebreak import encryption
from tiebreak.cli import commands
from tiebreak.errors import BadInput


class Command(commands.Command):
    help = "Encrypt the stored secrets under the present secret key, so that the old keys can be dropped."

    def run(self, **options: Any) -> dict[str, Any]:
        result = {"reencrypted": encryption.reencrypt(), "unreadable": encryption.count_secrets().unreadable}
        if result["unreadable"]:
            counts = "Secrets re-encrypted: {reencrypted:,}. Left under a missing key: {unreadable:,}.".format(**result)
            raise BadInput(f"{counts} {encryption.RECOVERY}", details=result)
        return result

    def show(self, result: dict[str, Any]) -> None:
        self.say(f"Secrets re-encrypted: {result['reencrypted']:,}. No old key is needed now, except by older backups.")
