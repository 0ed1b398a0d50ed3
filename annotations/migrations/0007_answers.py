"""Give each collected vote an answer, which takes the place of its link to the assignment.

A task's first answer takes the task's id, so that only revisions have to be rewritten.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import migrations, models

from tiebreak.db import schema

LAST_TASK = "(SELECT MAX(id) FROM annotations_assignment)"
CREATE_ANSWERS = f"""
    INSERT INTO annotations_answer (id, assignment_id, superseded)
    SELECT
        CASE WHEN EXISTS (SELECT 1 FROM annotations_judgment WHERE assignment_id = vote.assignment_id AND id < vote.id)
            THEN id + {LAST_TASK} ELSE assignment_id END,
        assignment_id,
        superseded
    FROM annotations_judgment vote WHERE assignment_id IS NOT NULL
"""
LINK_REVISIONS = f"""
    UPDATE annotations_judgment SET answer_id = id + {LAST_TASK}
    WHERE id IN (SELECT id - {LAST_TASK} FROM annotations_answer WHERE id > {LAST_TASK})
"""
LINK_TO_TASKS = """
    UPDATE annotations_judgment SET answer_id = (SELECT assignment_id FROM annotations_answer WHERE id = answer_id)
    WHERE answer_id IS NOT NULL
"""
# Until its foreign key has changed back, the column must still name answers.
PAD_ANSWERS = """
    INSERT INTO annotations_answer (id, assignment_id, superseded)
    SELECT id, id, TRUE FROM annotations_assignment task
    WHERE NOT EXISTS (SELECT 1 FROM annotations_answer WHERE id = task.id)
"""


@contextmanager
def keeping_sequence(state: Any) -> Iterator[None]:
    """Keep the last id through SQLite's rebuilding of the table, since retracted votes come back under theirs."""
    model = state.apps.get_model("annotations", "Judgment")
    last = schema.last_key(model)
    yield
    schema.continue_after(model, last)


class PointAtAnswers(migrations.RenameField):
    """Rename the column and change its target in one step, so that SQLite rebuilds the table only once."""

    def state_forwards(self, app_label: str, state: Any) -> None:
        super().state_forwards(app_label, state)
        field: Any = models.ForeignKey(
            "annotations.answer", models.PROTECT, null=True, blank=True, related_name="judgments", db_index=False
        )
        migrations.AlterField(self.model_name, self.new_name, field).state_forwards(app_label, state)

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        with keeping_sequence(from_state):
            super().database_forwards(app_label, schema_editor, from_state, to_state)

    def database_backwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        with keeping_sequence(from_state):
            super().database_backwards(app_label, schema_editor, from_state, to_state)


def create_answers(apps: Any, schema_editor: Any) -> None:
    schema_editor.execute(CREATE_ANSWERS)
    schema.continue_after(apps.get_model("annotations", "Answer"), 0)


def link_revisions(apps: Any, schema_editor: Any) -> None:
    schema_editor.execute(LINK_REVISIONS)


def link_to_tasks(apps: Any, schema_editor: Any) -> None:
    schema_editor.execute(LINK_TO_TASKS)
    schema_editor.execute(PAD_ANSWERS)
    # PostgreSQL will not alter a table while checks of its rows are pending.
    schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("annotations", "0006_tools_and_steps")]

    operations = [
        migrations.CreateModel(
            "Answer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("assignment", models.ForeignKey("annotations.assignment", models.PROTECT, related_name="answers")),
                ("superseded", models.BooleanField(default=False)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=["assignment"], condition=models.Q(superseded=False), name="one_standing_answer"
                    )
                ]
            },
        ),
        migrations.RunPython(create_answers, migrations.RunPython.noop),
        migrations.RemoveConstraint("judgment", "one_vote_per_assignment"),
        PointAtAnswers("judgment", "assignment", "answer"),
        migrations.RunPython(link_revisions, link_to_tasks),
    ]
