import pytest
from django.db import connection

from annotations import adjudication, ledger


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL keeps its own figures.")
def test_a_comparisons_votes_are_not_found_by_reading_the_project(project):
    for votes in (adjudication.queue(project), ledger.counted(project).filter(comparison=1)):
        plan = votes.explain()
        assert "judgment_by_comparison" in plan
        assert "annotations_judgment_project_id" not in plan
