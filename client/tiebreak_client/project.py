"""All that can be done in one project."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import IO, Any, Unpack

from tiebreak_client import downloads, results
from tiebreak_client.connection import Connection, to_json
from tiebreak_client.errors import BadInput, BadRows, NotFound, rejected_row
from tiebreak_client.jobs import Waiter
from tiebreak_client.options import (
    CompareOptions,
    EndpointSettings,
    ExportFileOptions,
    ExportOptions,
    GenerateOptions,
    ImportOptions,
    JudgeOptions,
    LeaderboardOptions,
    PolicyOptions,
    RetrainOptions,
    RouteOptions,
    VoteOptions,
    Waiting,
    Work,
)
from tiebreak_client.results import Job

Row = Mapping[str, Any]
# A text, or the messages of a chat.
Task = str | Sequence[Row]


class Project:
    """One project on the server. Get it from `Client.project`.

    A method that starts a job waits for it, and takes `progress` and `timeout`.
    """

    def __init__(self, connection: Connection, slug: str) -> None:
        if not re.fullmatch("[-a-zA-Z0-9_]+", slug):
            raise BadInput("Give the project's short name: letters, digits, hyphens and underscores.", field="slug")
        self.slug, self._connection, self._route = slug, connection, f"projects/{slug}"

    def __repr__(self) -> str:
        return f"<Project {self.slug} at {self._connection.url}>"

    # Data

    def import_rows(self, rows: Iterable[Row], **options: Unpack[ImportOptions]) -> results.ImportReport:
        """Import all of the rows, or raise `BadRows` and import none. They go as a file, so any number will do."""
        with tempfile.TemporaryFile() as file:
            for line, row in enumerate(_rows(rows), 1):
                try:
                    file.write(to_json(row) + b"\n")
                except (TypeError, ValueError) as error:
                    raise BadRows(f"rows, line {line}: {error}", rejected=[rejected_row(line, str(error))]) from error
            if not file.tell():
                raise BadInput("There are none to import.", field="rows")
            file.flush()
            return results.ImportReport.from_json(self._work("imports", options, file=("rows", file)))

    def import_file(self, path: str | os.PathLike[str], **options: Unpack[ImportOptions]) -> results.ImportReport:
        """Upload a file of any type that Tiebreak reads, and import it as `import_rows` does."""
        with Path(path).open("rb") as file:
            return results.ImportReport.from_json(self._work("imports", options, file=(Path(path).name, file)))

    def export(self, format: str, **options: Unpack[ExportOptions]) -> Iterator[dict[str, Any]]:
        """Yield an export's rows. The first comes once the download is known to be whole; they wait on disk."""
        return downloads.download_rows(self._connection, f"{self._route}/export", {"format": format, **options})

    def export_file(self, format: str, path: str | os.PathLike[str], **options: Unpack[ExportFileOptions]) -> Path:
        """Download an export as the type of file that `path` names. It is written whole or not at all."""
        downloads.download_file(self._connection, f"{self._route}/export", {"format": format, **options}, Path(path))
        return Path(path)

    def records(self, name: str, /, **filters: Any) -> Iterator[dict[str, Any]]:
        """Yield all of one of the API's lists, such as "judgments" or "router/decisions", page by page."""
        return self._connection.pages(f"{self._route}/{name.strip('/')}", filters)

    def configure(self, **settings: Any) -> dict[str, Any]:
        """Change settings, and return all of them."""
        return dict(self._connection.send("PATCH" if settings else "GET", self._route, body=settings or None))

    # Results

    def compare(self, a: str, b: str, **options: Unpack[CompareOptions]) -> results.CompareReport:
        """Say whether the model `a` is better than `b`, and where it is worse."""
        return results.CompareReport.from_json(self._report("compare", {"a": a, "b": b, **options}))

    def leaderboard(self, **options: Unpack[LeaderboardOptions]) -> results.Leaderboard:
        """Rank the models, best first."""
        return results.Leaderboard.from_json(self._report("leaderboard", options))

    def progress(self) -> results.StudyProgress:
        """Say how many of the votes that the project wants are in."""
        return results.StudyProgress.from_json(self._get("progress"))

    # Voting

    def next_assignment(self) -> results.Assignment | None:
        """Return a comparison to vote on, or None if there is no work. It stays the same until it has its vote."""
        answer = self._post("assignments")
        return results.Assignment.from_json(answer) if answer else None

    def vote(
        self, assignment: results.Assignment, preference: int | None = None, **options: Unpack[VoteOptions]
    ) -> dict[str, Any]:
        """Vote from 3, the left is much better, to -3. Return the vote as it was stored."""
        vote = {"preference": preference, **options}
        return dict(self._connection.send("POST", f"assignments/{assignment.id}/judgment", body=vote))

    # Models

    def endpoints(self) -> list[results.Endpoint]:
        """List the models that the project can call, without their keys."""
        return list(map(results.Endpoint.from_json, self.records("endpoints")))

    def set_endpoint(self, name: str, **settings: Unpack[EndpointSettings]) -> results.Endpoint:
        """Add an OpenAI-compatible endpoint, which needs `url` and `model`, or change the one of this name."""
        try:
            route = self._endpoint_route(name)
        except NotFound:
            return results.Endpoint.from_json(self._post("endpoints", {"name": name, **settings}))
        return results.Endpoint.from_json(self._connection.send("PATCH", route, body=settings))

    def test_endpoint(self, name: str) -> results.EndpointTest:
        """Make one short call to an endpoint."""
        return results.EndpointTest.from_json(self._connection.send("POST", f"{self._endpoint_route(name)}/test"))

    def remove_endpoint(self, name: str) -> None:
        """Remove an endpoint. Its responses and votes stay."""
        self._connection.send("DELETE", self._endpoint_route(name))

    def generate(self, endpoints: str | Sequence[str], **options: Unpack[GenerateOptions]) -> results.GenerateReport:
        """Have endpoints answer the prompts that they have not answered yet, and compare the responses."""
        return results.GenerateReport.from_json(self._work("generate", {"endpoints": _names(endpoints), **options}))

    def judge(self, endpoint: str, **options: Unpack[JudgeOptions]) -> results.JudgeReport:
        """Have a judge model vote on the comparisons that it has not judged yet, in both orders."""
        return results.JudgeReport.from_json(self._work("judge", {"endpoint": endpoint, **options}))

    def estimate_generate(self, endpoints: str | Sequence[str], **options: Unpack[GenerateOptions]) -> results.Estimate:
        """Count the calls and the cost of `generate` with the same arguments, and make none."""
        return self._estimate("generate", {"endpoints": _names(endpoints), **options})

    def estimate_judge(self, endpoint: str, **options: Unpack[JudgeOptions]) -> results.Estimate:
        """Count the calls and the cost of `judge` with the same arguments, and make none."""
        return self._estimate("judge", {"endpoint": endpoint, **options})

    # Feedback and routing

    def send_feedback(self, events: Iterable[Row], *, idempotency_key: str | None = None) -> results.Receipt:
        """Store up to 1,000 thumbs, such as {"signal": "up", "decision_id": ...}: all of them or none."""
        return results.Receipt.from_json(self._post("feedback", {"events": list(_rows(events))}, idempotency_key))

    def choose(
        self, task: str = "", *, category: str = "", models: Sequence[str] | None = None, method: str | None = None
    ) -> results.Choice:
        """Pick a model for a task by the thumbs that each has had."""
        question = {"task": task, "category": category, "models": models, "method": method}
        return results.Choice.from_json(self._post("feedback/choose", question))

    def route(self, task: Task, **options: Unpack[RouteOptions]) -> results.Route:
        """Name the cheapest model that is good enough for a task."""
        return results.Route.from_json(self._post("route", {"task": task, **options}))

    def route_many(self, tasks: Iterable[Task | Row], **options: Unpack[PolicyOptions]) -> list[results.Route]:
        """Route up to 128 tasks in one request. One with options of its own is a mapping, with `task` among them."""
        answer = self._post("route", {"tasks": list(_rows(tasks)), **options})
        shared = {name: value for name, value in answer.items() if name != "routes"}
        return [results.Route.from_json(shared | route) for route in answer["routes"]]

    def send_outcomes(self, rows: Iterable[Row], *, idempotency_key: str | None = None) -> results.Receipt:
        """Tell the router how well models did, in up to 1,000 rows such as {"decision_id": ..., "score": 1}."""
        return results.Receipt.from_json(self._post("outcomes", {"rows": list(_rows(rows))}, idempotency_key))

    def set_prices(self, prices: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
        """Set models' prices as {"input": USD, "output": USD} per million tokens, and return those of all models."""
        return dict(self._post("router/prices", prices))

    def retrain_router(self, **options: Unpack[RetrainOptions]) -> dict[str, Any]:
        """Train a router on the project's scores and outcomes. The report's `decision` says whether it now serves."""
        return self._work("router/retrain", options)

    def savings(
        self, *, against: str | None = None, since: date | str | None = None, until: date | str | None = None
    ) -> results.Savings:
        """Say what the proxy saved against sending everything to one model, and the quality that it kept."""
        return results.Savings.from_json(self._get("router/savings", against=against, since=since, until=until))

    # Jobs

    def wait(self, job: Job | int, **options: Unpack[Waiting]) -> Job:
        """Wait for a job, such as the one in a `JobTimeout`. Return it once it has succeeded, with its `result`."""
        waiter = Waiter(self._connection, **options)
        return waiter.until_done(Job.from_json(self._connection.send("GET", _job_route(job), deadline=waiter.deadline)))

    def cancel(self, job: Job | int) -> Job:
        """Drop a waiting job, or ask a running one to stop."""
        return Job.from_json(self._connection.send("POST", f"{_job_route(job)}/cancel"))

    def _get(self, route: str, **query: Any) -> Any:
        return self._connection.send("GET", f"{self._route}/{route}", query=query)

    def _post(self, route: str, body: Any = None, idempotency_key: str | None = None) -> Any:
        return self._connection.send("POST", f"{self._route}/{route}", body=body, idempotency_key=idempotency_key)

    def _work(self, route: str, options: Row, file: tuple[str, IO[bytes]] | None = None) -> dict[str, Any]:
        """Start a job, and return its result. Beside a file, the options go in the query."""
        if options.get("dry_run") and route in ("generate", "judge"):
            raise BadInput(f"Call estimate_{route} for that.", field="dry_run")
        theirs = _for_server(options)
        started = self._connection.send(
            "POST",
            f"{self._route}/{route}",
            query=theirs if file else None,
            body=None if file else theirs,
            file=file,
            idempotency_key=options.get("idempotency_key"),
        )
        return self._waiter(options).until_done(Job.from_json(started)).result or {}

    def _report(self, route: str, options: Row) -> Any:
        return self._waiter(options).report(f"{self._route}/{route}", _for_server(options))

    def _estimate(self, route: str, options: Row) -> results.Estimate:
        return results.Estimate.from_json(self._post(route, _for_server(options) | {"dry_run": True}))

    def _waiter(self, options: Row) -> Waiter:
        return Waiter(self._connection, options.get("progress"), options.get("timeout"))

    def _endpoint_route(self, name: str) -> str:
        ids = {one.name: one.id for one in self.endpoints()}
        if name not in ids:
            raise NotFound(f"There is no endpoint {name!r}. The project has: {', '.join(ids) or 'none'}.")
        return f"endpoints/{ids[name]}"


def _for_server(options: Row) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in Work.__optional_keys__}


def _rows(rows: Iterable[Any]) -> Iterable[Any]:
    """Refuse what Python would take apart into letters or column names."""
    if isinstance(rows, str | bytes | Mapping) or hasattr(rows, "columns"):
        raise BadInput(f"Give a list of rows, not a {type(rows).__name__}. A data frame has to_dict('records').")
    return rows


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _job_route(job: Job | int) -> str:
    return f"jobs/{job.id if isinstance(job, Job) else int(job)}"
