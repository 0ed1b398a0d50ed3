from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from annotations import budget
from annotations.crowds.entry import create_link
from annotations.leasing import lease_next
from annotations.models import Assignment, Judgment, Spending
from annotations.options import BudgetOptions
from annotations.voting import Vote, cast_vote, skip
from support.crowd import at_once, new_annotator, vote_on_next
from support.rows import row
from tiebreak.errors import BadInput, Conflict
from tiebreak.projects.configuration import configure


@pytest.fixture
def setting(project, load):
    load([row(number) for number in range(12)])
    return lambda **values: configure(project, values, actor="test")


def lapse():
    Assignment.objects.update(expires=timezone.now() - timedelta(seconds=1))


@pytest.mark.parametrize(
    ("votes", "money", "price", "limit"),
    [(0, 0, 1, None), (5, 0, 0, 5), (0, 0.3, 0.1, 3), (2, 0.3, 0.1, 2), (9, 1, 0.3, 3), (0, 0.05, 0.1, 0)],
)
def test_the_limit_is_the_lower_budget_in_whole_votes(votes, money, price, limit):
    assert BudgetOptions(votes, money, price).limit == limit


def test_money_needs_a_price(setting):
    with pytest.raises(BadInput, match="price_per_vote"):
        setting(budget_money=10)


def test_checks_count_but_imports_revisions_and_skips_do_not(project, setting, load):
    load([row(50, winner="a", annotator="earlier")])
    load([row(60, winner="a")], "--kind", "gold")
    setting(budget_votes=2, gold_rate=1)
    annotator = new_annotator(project)
    assert vote_on_next(annotator).purpose == "gold"
    skip(annotator, lease_next(annotator)[0], "Not my field")
    last = vote_on_next(annotator)
    assert cast_vote(annotator, last.assignment, Vote(-1))[1]
    assert lease_next(annotator) == (None, False)
    assert Spending.objects.get().spent == 2


def test_votes_from_before_the_budget_and_between_budgets_count(project, setting):
    annotator = new_annotator(project)
    vote_on_next(annotator)
    setting(budget_votes=2)
    assert [bool(vote_on_next(annotator)) for _ in range(2)] == [True, False]
    setting(budget_votes=0)
    vote_on_next(annotator)
    setting(budget_votes=4)
    assert [bool(vote_on_next(annotator)) for _ in range(2)] == [True, False]


def test_a_late_vote_is_refused_only_if_its_share_has_gone(project, setting):
    setting(budget_votes=2)
    first, second, third = (new_annotator(project, f"annotator-{n}") for n in (1, 2, 3))
    held = [lease_next(first)[0], lease_next(second)[0]]
    assert lease_next(third)[0] is None
    lapse()
    taken = lease_next(third)[0]
    assert cast_vote(first, held[0], Vote(1))[1]
    assert lease_next(second)[0] is None
    with pytest.raises(Conflict, match="ran out"):
        cast_vote(second, held[1], Vote(1))
    assert cast_vote(third, taken, Vote(1))[1]
    assert Judgment.objects.count() == 2


def test_lowering_the_budget_stops_open_leases(project, setting):
    annotator = new_annotator(project)
    vote_on_next(annotator)
    held = lease_next(annotator)[0]
    setting(budget_votes=1)
    with pytest.raises(Conflict, match="budget"):
        cast_vote(annotator, held, Vote(1))
    assert lease_next(annotator)[0] is None


@pytest.mark.django_db(transaction=True)
def test_a_crowd_spends_exactly_the_budget_and_late_votes_cannot_pass_it(project, setting):
    crowd = [new_annotator(project, f"annotator-{n}") for n in range(16)]
    late = {annotator: lease_next(annotator)[0] for annotator in crowd[:8]}
    lapse()
    setting(budget_votes=7)
    Spending.objects.all().delete()

    def work(annotator):
        if annotator in late:
            try:
                cast_vote(annotator, late[annotator], Vote(1))
            except Conflict:
                return
        while vote_on_next(annotator):
            pass

    at_once(work, crowd)
    assert Judgment.objects.count() == Spending.objects.get().spent == 7


def test_a_round_reads_the_ledger_only_under_a_budget_and_never_counts_votes(project, setting):
    def statements():
        with CaptureQueriesContext(connection) as queries:
            vote_on_next(annotator)
        return [query["sql"] for query in queries]

    annotator = new_annotator(project)
    setting(gold_rate=0)
    assert not any("spending" in sql for sql in statements())
    setting(budget_votes=10)
    counts = [sql for sql in statements() if sql.startswith("SELECT COUNT")]
    assert len(counts) == 1
    assert "'open'" in counts[0]


def test_a_ledger_that_is_off_is_mended(project, setting):
    setting(budget_votes=5)
    vote_on_next(new_annotator(project))
    Spending.objects.update(spent=0)
    budget.reconcile(project)
    assert budget.votes_left(project) == 4


def test_annotators_see_a_finish_and_workers_get_their_code(project, setting, signed_in, client):
    setting(budget_votes=1)
    secret = create_link(project, actor="test", consent="Agreed?", quota=5, completion_code="DONE-1")[1]
    client.post(f"/enter/{secret}/?PROLIFIC_PID=pid-1", {"agreed": "on"})
    page = client.get("/p/study/")
    assert page.context["progress"].left == 1
    web = signed_in("annotator")
    assert "Others hold the rest" in web.get("/p/study/").text
    vote = {"assignment": page.context["assignment_id"], "answer": "1"}
    assert "DONE-1" in client.post("/p/study/", vote, follow=True).text
    assert "collected all the votes it needs" in web.get("/p/study/").text
