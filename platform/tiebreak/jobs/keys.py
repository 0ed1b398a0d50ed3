"""What makes two requests the same job, and the lock that keeps them in order."""

import hashlib
import json
from typing import Any

from django.db import connection, transaction


def job_key(kind: str, project_id: int, arguments: dict[str, Any]) -> str:
    identity = json.dumps([kind, project_id, arguments], sort_keys=True, allow_nan=False)
    return hashlib.sha256(identity.encode()).hexdigest()


def lock_key(key: str, *, shared: bool = False) -> None:
    """Hold `key` until the transaction ends.

    Requests share the lock and a claim takes it alone. So votes do not wait for each other, and
    a job never starts before the votes that asked for it are visible. SQLite has one writer at a
    time, which gives the same order.
    """
    if not connection.in_atomic_block:
        raise transaction.TransactionManagementError("A job's key is locked in a transaction.")
    if connection.vendor == "postgresql":
        function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {function}(%s)", [int(key[:15], 16)])
