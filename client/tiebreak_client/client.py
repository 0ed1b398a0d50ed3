"""The way in: a server and a token."""

from collections.abc import Mapping
from typing import Any, Self

from tiebreak_client.connection import Connection
from tiebreak_client.project import Project


class Client:
    """A connection to a Tiebreak server. Threads may share it.

    `timeout` is the seconds for which the server may be silent in one request. It is long by default, since an export
    may have to refit first. `retries` is how often a request is sent again after a failure that may pass.
    """

    def __init__(self, url: str, token: str, *, timeout: float = 600, retries: int = 5) -> None:
        self._connection = Connection(url, token, timeout=timeout, retries=retries)

    def project(self, slug: str) -> Project:
        """Return the project that the token belongs to. This sends nothing."""
        return Project(self._connection, slug)

    def request(
        self,
        method: str,
        route: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Any:
        """Call any route under /api/v1/, with the same retries and errors as the rest, and return its JSON."""
        return self._connection.send(method.upper(), route, query=query, body=body, idempotency_key=idempotency_key)

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client {self._connection.url}>"
