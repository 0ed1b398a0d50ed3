from typing import Any, TypeVar

from django.core.management import CommandError, CommandParser
from django.db.models import Model, QuerySet

from tiebreak.cli import commands
from tiebreak.errors import BadInput
from tiebreak.jobs.worker import run_now
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project
from tiebreak.projects.models import Project
from tiebreak.webhooks import subscriptions
from tiebreak.webhooks.api import DeliverySerializer, WebhookSerializer, WebhookWithSecretSerializer
from tiebreak.webhooks.jobs import DELIVER
from tiebreak.webhooks.models import Delivery, Event, Webhook

Row = TypeVar("Row", bound=Model)
LOG_LENGTH = 100


class Command(commands.Command):
    help = "List, add, change and test a project's webhooks. A secret is printed once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--add", metavar="URL", help="Add a webhook, and print its secret.")
        for name, explanation in {
            "--change": "Give it another --url or other events.",
            "--disable": "Switch it off.",
            "--enable": "Switch it on.",
            "--rotate": "Make a new secret. The old one also signs for 24 hours.",
            "--remove": "Remove it and its deliveries.",
            "--test": "Send it a test event now.",
            "--deliveries": f"List its last {LOG_LENGTH} deliveries.",
        }.items():
            action.add_argument(name, type=int, metavar="ID", help=explanation)
        action.add_argument("--retry", type=int, metavar="DELIVERY", help="Try a delivery again now.")
        parser.add_argument("--url", help="With --change.")
        parser.add_argument(
            "--event", action="append", choices=Event.values, help="With --add (default: all) or --change. Repeatable."
        )

    def run(self, **options: Any) -> dict[str, Any]:
        url, events = options["url"], options["event"]
        if options["change"] is None and (url or (events and options["add"] is None)):
            raise CommandError("--url goes with --change, and --event with --add or --change.", returncode=2)
        project = find_project(options["project"])
        webhooks = Webhook.objects.filter(project=project)
        if options["add"] is not None:
            webhook = subscriptions.add_webhook(project, options["add"], events, actor=COMMAND_LINE)
            return dict(WebhookWithSecretSerializer(webhook).data)
        if options["retry"] is not None:
            delivery = _find(Delivery.objects.filter(webhook__project=project), options["retry"])
            return self.send(project, subscriptions.retry_delivery(delivery))
        if options["test"] is not None:
            return self.send(project, subscriptions.send_test(_find(webhooks, options["test"])))
        if options["deliveries"] is not None:
            log = _find(webhooks, options["deliveries"]).deliveries.order_by("-pk")[:LOG_LENGTH]
            return {"deliveries": DeliverySerializer(log, many=True).data}
        if options["rotate"] is not None:
            webhook = _find(webhooks, options["rotate"])
            subscriptions.rotate_secret(webhook, actor=COMMAND_LINE)
            return dict(WebhookWithSecretSerializer(webhook).data)
        if options["remove"] is not None:
            subscriptions.remove_webhook(_find(webhooks, options["remove"]), actor=COMMAND_LINE)
        for name, is_active in (("change", None), ("disable", False), ("enable", True)):
            if options[name] is not None:
                webhook = _find(webhooks, options[name])
                subscriptions.change_webhook(webhook, url=url, events=events, is_active=is_active, actor=COMMAND_LINE)
        return {"webhooks": WebhookSerializer(webhooks.order_by("pk"), many=True).data}

    def send(self, project: Project, delivery: Delivery) -> dict[str, Any]:
        run_now(DELIVER, project, progress=self.progress)
        attempts = delivery.attempts
        delivery.refresh_from_db()
        result = {"deliveries": [DeliverySerializer(delivery).data]}
        if delivery.error and delivery.attempts > attempts:
            raise BadInput(f"{delivery} did not arrive. {delivery.error}", details=result)
        return result

    def show(self, result: dict[str, Any]) -> None:
        if "secret" in result:
            self.say(f"Webhook {result['id']} signs with this secret, which is shown only once:\n{result['secret']}")
        elif "deliveries" in result:
            columns = ("id", "event", "status", "attempts", "created", "error")
            rows = [[one[name] for name in columns] for one in result["deliveries"]]
            self.table([name.capitalize() for name in columns], rows, left=("Event", "Status", "Error"))
        elif webhooks := result["webhooks"]:
            rows = [[w["id"], w["url"], ", ".join(w["events"]), "on" if w["is_active"] else "off"] for w in webhooks]
            self.table(("Id", "URL", "Events", "State"), rows, left=("URL", "Events", "State"))
        else:
            self.say("This project has no webhooks. Add one with --add URL.")


def _find(rows: QuerySet[Row], pk: int) -> Row:
    if (row := rows.filter(pk=pk).first()) is None:
        raise BadInput(f"This project has no {rows.model._meta.verbose_name} {pk}.")
    return row
