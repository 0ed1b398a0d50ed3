"""What tokens have spent this month and duels today, and whether a budget has room for another call.

A process counts its own spending in memory, and reads the other processes' from the database.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import NamedTuple

from django.db.models import Q, Sum
from django.utils import timezone

from routing.proxy.errors import Refusal
from routing.proxy.models import Purpose, Spending
from tiebreak.endpoints.spending import dollars


class Account(NamedTuple):
    """What one budget covers: a token's traffic in the month that starts on `since`, or a project's duels that day."""

    project: int
    purpose: str
    token: int | None
    since: date

    @classmethod
    def of(cls, project: int, purpose: str, token: int | None, day: date) -> "Account":
        return cls(project, purpose, token, day.replace(day=1) if purpose == Purpose.TRAFFIC else day)


class Budgets:
    def __init__(self) -> None:
        self.spender = secrets.token_hex(8)
        self.others: dict[Account, float] = {}
        self._own: defaultdict[Account, float] = defaultdict(float)
        self._reserved: defaultdict[Account, list[float]] = defaultdict(list)
        # The calls and the cost of each day's row, and the rows that have changed since they were stored.
        self._rows: dict[tuple[Account, date], tuple[int, float]] = {}
        self._unstored: set[tuple[Account, date]] = set()

    def spent(self, account: Account) -> float:
        return self.others.get(account, 0) + self._own[account]

    def committed(self, account: Account) -> float:
        return self.spent(account) + sum(self._reserved[account])

    @contextmanager
    def reserving(self, account: Account, amount: float) -> Iterator[None]:
        self._reserved[account].append(amount)
        try:
            yield
        finally:
            self._reserved[account].remove(amount)

    def check_token(self, account: Account, budget: float) -> None:
        """Refuse a request if the month's budget is spent, or if the calls under way may spend the rest of it."""
        if (spent := self.spent(account)) >= budget:
            message = (
                f"This token has spent {dollars(spent)} of its monthly budget of {dollars(budget)}. "
                "The budget starts again on the first of the month, or a curator can raise it."
            )
            refusal = Refusal(429, message, "insufficient_quota")
            refusal.error["type"] = "insufficient_quota"
            raise refusal
        if self.committed(account) >= budget:
            message = f"The requests under way may use the rest of this token's monthly budget of {dollars(budget)}."
            raise Refusal(429, message, "rate_limit_exceeded", retry=True, wait=1)

    def spend(self, project: int, purpose: str, token: int | None, cost: float) -> None:
        day = timezone.localdate()
        row = (account := Account.of(project, purpose, token, day), day)
        calls, before = self._rows.get(row, (0, 0.0))
        self._rows[row] = calls + 1, before + cost
        self._own[account] += cost
        self._unstored.add(row)

    @property
    def has_unstored(self) -> bool:
        return bool(self._unstored)

    @contextmanager
    def storing(self) -> Iterator[list[Spending]]:
        """Yield the rows that have changed. If storing them fails, they count as changed still."""
        taken, self._unstored = self._unstored, set()
        try:
            yield [self._row(account, day) for account, day in taken]
        except BaseException:
            self._unstored |= taken
            raise

    def _row(self, account: Account, day: date) -> Spending:
        (calls, cost), (project, purpose, token, _) = self._rows[account, day], account
        about = {"spender": self.spender, "project_id": project, "purpose": purpose, "token_id": token, "day": day}
        return Spending(key=" ".join(map(str, about.values())), calls=calls, cost=cost, **about)


def spent_by_others(budgets: Budgets) -> dict[Account, float]:
    today = timezone.localdate()
    current = Q(purpose=Purpose.TRAFFIC, day__gte=today.replace(day=1)) | Q(purpose=Purpose.DUELS, day=today)
    rows = Spending.objects.filter(current).exclude(spender=budgets.spender).values_list("project", "purpose", "token")
    return {
        Account.of(project, purpose, token, today): cost for project, purpose, token, cost in rows.annotate(Sum("cost"))
    }


def store_spending(rows: list[Spending]) -> None:
    Spending.objects.bulk_create(rows, update_conflicts=True, unique_fields=["key"], update_fields=["calls", "cost"])
