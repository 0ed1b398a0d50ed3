"""A crowd platform's results, such as Mechanical Turk's: a row for each assignment, under prefixed columns."""

from collections.abc import Sequence

from annotations.formats.columns import find_layout
from annotations.formats.shapes.flat import Flat
from annotations.formats.shapes.table import SIDES
from tiebreak import values
from tiebreak.files.shapes import Fields, Hints, Sample, follow_path

SHOWN, ANSWERED, RECORDED = ("Input.", "INPUT:"), ("Answer.", "OUTPUT:"), ("ASSIGNMENT:",)
STATUSES = ("AssignmentStatus", "ASSIGNMENT:status")
REVIEWS = ("status", "assignmentstatus", "submissionstatus", "reviewstatus", "approvalstatus")
FORM = "Answer.taskAnswers"
TIMES = ("SubmitTime", "ASSIGNMENT:submitted")
# The fields that each group of columns may supply. So a known answer among the inputs is never taken for the vote.
GROUPS = {
    SHOWN: ("prompt", "prompt_id", "response_a", "response_b", "model_a", "model_b", "category", "id"),
    ANSWERED: ("winner", "preference", "reason", "confidence"),
    RECORDED: ("annotator",),
}
# The fields that are part of a vote's identity without being part of what was voted on.
IDENTIFYING = ("prompt_id", "id", "time", "annotator")
# The platforms' own columns, which say nothing of what was compared: Mechanical Turk's, and the starts of Toloka's.
HOUSEKEEPING = {
    *("HITId", "HITTypeId", "Title", "Description", "Keywords", "Reward", "CreationTime", "MaxAssignments"),
    *("RequesterAnnotation", "AssignmentDurationInSeconds", "AutoApprovalDelayInSeconds", "Expiration"),
    *("NumberOfSimilarHITs", "LifetimeInSeconds", "AcceptTime", "SubmitTime", "AutoApprovalTime", "ApprovalTime"),
    *("RejectionTime", "RequesterFeedback", "WorkTimeInSeconds", "LifetimeApprovalRate", "Last30DaysApprovalRate"),
    *("Last7DaysApprovalRate", "Approve", "Reject", FORM),
}
HOUSEKEEPING_GROUPS = (*RECORDED, "GOLDEN:", "HINT:", "ACCEPT:", "TASK:")
NOT_VOTES = {
    "rejected": "Rejected assignments are not votes",
    **dict.fromkeys(("skipped", "expired"), "Skipped or expired assignments are not votes"),
}


class CrowdBatch(Flat):
    name = "crowd-batch"
    has_questions = True

    def __init__(self, sample: Sample, hints: Hints) -> None:
        self.statuses = _status_columns(sample)
        super().__init__(sample, hints)

    @classmethod
    def fits(cls, sample: Sample, hints: Hints) -> bool:
        return any(name.startswith(SHOWN) for name in sample.names) or bool(_status_columns(sample))

    def view(self, record: Fields) -> Fields:
        """Add a column Answer.best for radio buttons, which are saved as Answer.best.a, Answer.best.b and so on.

        A crowd form's answers are all in one cell of JSON, and get a column each too.
        """
        groups: dict[str, dict[str, bool]] = {}
        for name, cell in record.items():
            if name.startswith(ANSWERED) and name.count(".") > 1 and (said := str(cell).lower()) in ("true", "false"):
                question, _, option = name.removesuffix(".on").rpartition(".")
                groups.setdefault(question, {})[option] = said == "true"
        chosen = {name: ", ".join(one for one in options if options[one]) for name, options in groups.items()}
        if isinstance(form := follow_path(record, f"{FORM}.0") if FORM in record else None, dict):
            chosen |= {f"Answer.{name}": answer for name, answer in form.items()}
        return chosen | record if chosen else record

    def more_columns(self) -> dict[str, str]:
        free, found = self.unread(), dict[str, str]()
        for prefixes, fields in GROUPS.items():
            names = {name.removeprefix(start): name for name in free for start in prefixes if name.startswith(start)}
            found |= {field: names[name] for field, name in find_layout(names).columns.items() if field in fields}
        if submitted := next((name for name in TIMES if name in free), None):
            found["time"] = submitted
        mapped = self.hints.mapping.keys()
        if not mapped.isdisjoint(("winner", "preference")):
            found = {field: name for field, name in found.items() if field not in ("winner", "preference")}
            # A whole mapping says what a vote is known by. More would make a stored vote look new.
            if any(mapped >= set(pair) for pair in SIDES):
                return {field: name for field, name in found.items() if field not in IDENTIFYING}
        return found

    def may_hold_votes(self, column: str) -> bool:
        return not column.startswith((*SHOWN, *RECORDED)) and column not in ("Approve", "Reject")

    def unread(self) -> list[str]:
        read = tuple(f"{name}." for name in (*self.columns.values(), *self.voters) if name.startswith("Answer"))
        return [name for name in super().unread() if name not in self.statuses and not name.startswith(read)]

    def key_of(self, column: str) -> str:
        is_option = column.startswith(ANSWERED) and column.removesuffix(".on").rpartition(".")[0] in self.known
        if is_option or column in HOUSEKEEPING or column.startswith(HOUSEKEEPING_GROUPS):
            return ""
        # An input is named as it was in the requester's own file, unless another column has that name.
        own = next((column.removeprefix(start) for start in SHOWN if column.startswith(start)), column)
        return super().key_of(column if own in self.known else own)

    def rows(self, record: Fields) -> Sequence[Fields]:
        statuses = [values.label(record, name).lower() for name in self.statuses]
        # A requester who reviews in a spreadsheet writes the cause under Reject.
        if "submitted" in statuses and str(record.get("Reject")).strip().lower() not in values.MISSING:
            statuses.append("rejected")
        if note := next((NOT_VOTES[status] for status in statuses if status in NOT_VOTES), None):
            self.notes[note] += 1
            return []
        return super().rows(record)


def _status_columns(sample: Sample) -> list[str]:
    """Return the columns that say whether a worker's answer was accepted. A common name counts only by its cells."""
    names = sample.names
    is_work = find_layout(names).columns.keys() >= {"annotator", "winner"}

    reviews = [name for name in names if is_work and values.bare(name) in REVIEWS]
    cells = {name: {str(one.get(name)).strip().lower() for one in sample.records} for name in reviews}
    return [name for name in names if name in STATUSES or cells.get(name, set()) & {"approved", "rejected"}]
