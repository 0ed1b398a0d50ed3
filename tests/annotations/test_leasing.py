import json
import time
from datetime import timedelta
from threading import Event

import pytest
from django.db import connection, transaction
from django.utils import timezone

from annotations.curation import decide
from annotations.demand import study_progress
from annotations.leasing import lease_next, lock_annotator, most_urgent, unseen_by
from annotations.models import Assignment, Comparison, Judgment
from annotations.voting import Vote, cast_vote, skip
from support.crowd import at_once, new_annotator, vote_on_next
from support.rows import row
from tiebreak.errors import BadInput, Conflict


@pytest.fixture
def one_place(load, command):
    command("project", "study", "--set", "overlap=1")
    load([row()])


def lapse():
    Assignment.objects.update(expires=timezone.now() - timedelta(seconds=1))


def test_asking_again_gives_the_open_assignment(project, load):
    load([row(1), row(2)])
    annotator = new_annotator(project)
    first, is_new = lease_next(annotator)
    assert is_new
    assert lease_next(annotator) == (first, False)


def test_nobody_meets_a_comparison_twice_even_after_a_skip_or_an_imported_vote(project, load):
    load([row(1), row(2), row(3, winner="a", annotator="annotator-1")])
    annotator = new_annotator(project)
    skip(annotator, lease_next(annotator)[0], "Not my field")
    assert vote_on_next(annotator)
    assert lease_next(annotator) == (None, False)
    assert annotator.assignments.count() == 2


def test_a_lease_holds_the_place_until_it_expires_and_a_late_vote_is_kept(project, one_place):
    slow, quick = new_annotator(project, "slow"), new_annotator(project, "quick")
    held, _ = lease_next(slow)
    assert lease_next(quick)[0] is None
    lapse()
    assert vote_on_next(quick)
    assert lease_next(slow)[0] is None
    assert cast_vote(slow, held, Vote(1))[1]
    assert Comparison.objects.get().votes == 2


def test_someone_back_from_a_break_keeps_a_place_that_nobody_took(project, one_place):
    annotator = new_annotator(project)
    held, _ = lease_next(annotator)
    lapse()
    again, is_new = lease_next(annotator)
    assert (again, is_new) == (held, False)
    assert again.expires > timezone.now()
    assert again.served == held.served
    assert lease_next(new_annotator(project, "other"))[0] is None


def test_a_skip_frees_the_place_and_needs_a_reason(project, one_place):
    annotator = new_annotator(project)
    held, _ = lease_next(annotator)
    with pytest.raises(BadInput, match="why"):
        skip(annotator, held, " ")
    assert [skip(annotator, held, "Unclear") for _ in range(2)] == [True, False]
    with pytest.raises(Conflict):
        cast_vote(annotator, held, Vote(1))
    assert vote_on_next(new_annotator(project, "other"))


def test_always_picking_left_is_stored_as_about_half_for_a(project, load):
    load([row(number) for number in range(120)])
    annotator = new_annotator(project)
    votes = [vote_on_next(annotator, 3) for _ in range(120)]
    assert all(vote.preference == (-3 if vote.assignment.left.model == "model-beta" else 3) for vote in votes)
    assert 25 < sum(vote.winner == "a" for vote in votes) < 95


def test_only_the_last_vote_can_be_revised_and_the_old_one_stays(project, load):
    load([row(1), row(2)])
    annotator = new_annotator(project)
    first = vote_on_next(annotator, 2)
    revised, is_new = cast_vote(annotator, first.assignment, Vote(-1))
    assert (is_new, revised.shown_preference, revised.seconds) == (True, -1, first.seconds)
    assert (Judgment.objects.count(), list(Judgment.objects.votes())) == (2, [revised])
    assert Comparison.objects.get(pk=first.comparison_id).votes == 1
    vote_on_next(annotator)
    with pytest.raises(Conflict, match="last vote"):
        cast_vote(annotator, first.assignment, Vote(3))
    with pytest.raises(TypeError):
        first.delete()


def test_the_server_measures_the_time(project, one_place):
    annotator = new_annotator(project)
    lease_next(annotator)
    Assignment.objects.update(served=timezone.now() - timedelta(seconds=400))
    assert 400 <= vote_on_next(annotator).seconds < 460


def test_settings_decide_what_a_vote_needs(project, load, command):
    command("project", "study", "--set", "reason=required", "--set", "confidence=required", "--set", "scale=simple")
    load([row()])
    project.refresh_from_db()
    annotator = new_annotator(project)
    for answer, missing in (({"reason": "Shorter"}, "confidence"), ({"confidence": 0.5}, "reason")):
        with pytest.raises(BadInput) as refusal:
            vote_on_next(annotator, 1, **answer)
        assert refusal.value.field == missing
    vote = vote_on_next(annotator, 1, confidence=0.5, reason="Nul\x00")
    assert (vote.shown_preference, vote.graded, vote.reason) == (3, False, "Nul\ufffd")


def test_a_higher_overlap_reopens_comparisons_that_have_text(project, load, command):
    load([row(1, winner="a", count=3), {"model_a": "x", "model_b": "y", "winner": "a"}])
    assert study_progress(project).open == 0
    command("project", "study", "--set", "overlap=4")
    progress = study_progress(project)
    assert (progress.open, progress.filled, progress.wanted, progress.percent) == (1, 3, 4, 75)


@pytest.mark.django_db(transaction=True)
def test_an_annotator_cannot_be_locked_outside_a_transaction(project):
    with pytest.raises(transaction.TransactionManagementError):
        lock_annotator(new_annotator(project))


@pytest.mark.django_db(transaction=True)
class TestConcurrency:
    def test_sixteen_annotators_give_every_comparison_exactly_three_voters(self, project, load, api):
        load([row(number) for number in range(16)])

        def work(client):
            for _ in range(17):
                offer = client.post("/api/v1/projects/study/assignments/")
                if offer.status_code != 201:
                    return offer.status_code
                answer = client.post(f"/api/v1/assignments/{offer.data['id']}/judgment/", {"preference": 1}, "json")
                assert answer.status_code == 201
            return None

        assert at_once(work, [api("annotator", f"annotator-{number}") for number in range(16)]) == [204] * 16
        for comparison in Comparison.objects.prefetch_related("judgments"):
            voters = [vote.annotator_id for vote in comparison.judgments.all()]
            assert len(voters) == len(set(voters)) == comparison.votes == 3

    def test_twenty_requests_for_three_places_fill_exactly_three(self, project, load):
        load([row()])
        leases = at_once(lease_next, [new_annotator(project, f"annotator-{number}") for number in range(20)])
        assert sum(is_new for _, is_new in leases) == Assignment.objects.count() == 3

    @pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no row locks")
    def test_excluding_several_waits_for_the_vote_that_one_is_casting(self, project, load):
        load([row()])
        first, second = (new_annotator(project, name) for name in ("annotator-1", "annotator-2"))
        vote_on_next(first)
        assignment, locked = lease_next(second)[0], Event()

        def vote():
            with transaction.atomic(), connection.cursor() as cursor:
                lock_annotator(second)
                locked.set()
                for _ in range(3000):
                    cursor.execute(
                        "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
                    )
                    if cursor.fetchone():
                        return cast_vote(second, assignment, Vote(2))[1]
                    time.sleep(0.01)
            return False

        def exclude():
            locked.wait(30)
            return len(decide(project, [first, second], "exclude", actor="test", reason="A ring"))

        assert at_once(lambda work: work(), [vote, exclude]) == [True, 2]
        assert (Judgment.objects.count(), Comparison.objects.get().votes) == (2, 0)

    def test_a_double_click_is_one_lease_and_one_vote(self, project, load):
        load([row(1), row(2)])
        annotator = new_annotator(project)
        leases = [assignment for assignment, _ in at_once(lease_next, [annotator] * 4)]
        assert len(set(leases)) == 1
        votes = at_once(lambda assignment: cast_vote(annotator, assignment, Vote(2)), leases)
        assert sum(is_new for _, is_new in votes) == Judgment.objects.count() == 1


def rows_read(plan):
    removed = sum(count for name, count in plan.items() if name.startswith("Rows Removed"))
    return (plan["Actual Rows"] + removed) * plan["Actual Loops"] + sum(map(rows_read, plan.get("Plans", ())))


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite's statistics are fixed.")
@pytest.mark.parametrize("met", [0, 300])
def test_the_next_comparison_is_found_by_reading_only_those_before_it(project, load, met):
    load([row(number) for number in range(3000)])
    queue, now = list(unseen_by(project.pk, 0)), timezone.now()

    def assign(annotator, comparisons):
        answered = {"annotator": annotator, "state": "voted", "flipped": False, "served": now, "expires": now}
        Assignment.objects.bulk_create(Assignment(comparison_id=pk, **answered) for pk in comparisons)

    for number in range(150):
        assign(new_annotator(project, f"other-{number}"), queue[-1 - number :: -150])
    connection.cursor().execute("ANALYZE")
    # The planner takes them to have done as little as the others.
    assign(ahead := new_annotator(project), queue[:met])
    claim = most_urgent.queryset(project.pk, ahead.pk, now)
    assert claim.get()[0] == queue[met]
    assert rows_read(json.loads(claim.explain(format="json", analyze=True))[0]["Plan"]) < 20 + 10 * met
