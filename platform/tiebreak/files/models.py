"""Imports and the rows that they bring, with what is kept to retract them; erased texts; stored files."""

from collections.abc import Iterable
from functools import cache
from typing import Any, ClassVar, Self, TypeVar

from django.db import connection, models
from django.db.models import Q
from django.utils import timezone

from tiebreak.db import bulk
from tiebreak.projects.models import NAME_LENGTH, Member, Project

M = TypeVar("M", bound=models.Model)
# The imports whose rows nobody may see: those under way, killed or retracted.
HIDDEN = Q(published__isnull=True) | Q(retracted__isnull=False)


class Import(models.Model):
    """One run of `import`. Its rows are written in many transactions and stay hidden until `published` is set."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="imports")
    kind = models.CharField(max_length=32)
    files = models.TextField()
    # Of each file's content, however it was saved.
    digests = models.JSONField(default=list, editable=False)
    actor = models.CharField(max_length=NAME_LENGTH)
    # Whose token sent it, if it came through the API.
    sender = models.ForeignKey(Member, models.SET_NULL, null=True, blank=True, editable=False, related_name="imports")
    report = models.JSONField(default=dict)
    created = models.DateTimeField(default=timezone.now)
    published = models.DateTimeField(null=True, blank=True)
    retracted = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = [models.Index(fields=["project"], condition=HIDDEN, name="import_hidden")]

    def __str__(self) -> str:
        return self.files


@cache
def _visible(model: type[M]) -> models.QuerySet[M]:
    # Django takes thirty times as long to build this filter as to copy it.
    return models.QuerySet(model).exclude(batch__in=Import.objects.filter(HIDDEN))


class VisibleManager(models.Manager[M]):
    def get_queryset(self) -> models.QuerySet[M]:
        return _visible(self.model).using(self._db)


class Imported(models.Model):
    """A row of a project that an import may have brought. `with_hidden` is for those who write or lock rows."""

    project = models.ForeignKey(Project, models.CASCADE)
    # The import that it belongs to: the first that brought it and is not retracted. `Provenance` has the others.
    batch = models.ForeignKey(Import, models.PROTECT, null=True, blank=True, editable=False, related_name="+")

    objects: ClassVar[VisibleManager[Self]] = VisibleManager()
    with_hidden: ClassVar[models.Manager[Self]] = models.Manager()
    # The column that tells a project's rows apart.
    identity: ClassVar[str] = "key"
    # What reports call these rows.
    plural: ClassVar[str]

    class Meta:
        abstract = True

    @classmethod
    def table(cls) -> str:
        """Return the model's name in `Provenance` and `RetractedRow`."""
        return cls._meta.db_table

    @classmethod
    def ids_by_identity(cls, project: Project, wanted: Iterable[Any]) -> dict[Any, int]:
        """Find the primary keys of the project's rows, hidden or not, whose `identity` is among `wanted`."""
        ids: dict[Any, int] = {}
        if project.pk is None:
            return ids
        # Plain SQL, since the ORM takes longer to prepare a key than the database takes to find it.
        table, column = map(connection.ops.quote_name, (cls.table(), cls.identity))
        with connection.cursor() as cursor:
            for chunk in bulk.chunks(wanted):
                among = f"project_id = %s AND {column} IN ({', '.join(['%s'] * len(chunk))})"
                cursor.execute(f"SELECT {column}, id FROM {table} WHERE {among}", [project.pk, *chunk])
                ids.update(cursor.fetchall())
        return ids


class Provenance(models.Model):
    """An import brought a row that the project had already, so the row stays if only one of the two is retracted."""

    batch = models.ForeignKey(Import, models.CASCADE, related_name="+", db_index=False)
    table = models.CharField(max_length=64)
    row = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["batch", "table", "row"], name="brought_once")]
        indexes = [models.Index(fields=["row", "table"], name="provenance_by_row")]

    def __str__(self) -> str:
        return f"Row {self.row} of {self.table}"


class RetractedRow(models.Model):
    """A copy of a row that a retracted import brought or referred to, kept so that the retraction can be undone."""

    batch = models.ForeignKey(Import, models.CASCADE, related_name="+", db_index=False)
    table = models.CharField(max_length=64)
    row = models.BigIntegerField()
    # A JSON object by column. A migration that renames a column of an imported table renames it here too.
    data = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["batch", "table", "id"], name="retracted_in_order")]

    def __str__(self) -> str:
        return f"Retracted row {self.row} of {self.table}"


class Erasure(models.Model):
    """The hash of an erased text, by which `Erasures` keeps imports from bringing it back."""

    class Scope(models.TextChoices):
        TEXT = "text", "Anywhere in a value"
        VALUE = "value", "As a whole value"
        PROMPT = "prompt", "As the key of a prompt"

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    scope = models.CharField(max_length=8, choices=Scope)
    # The same for all of a project's erasures.
    salt = models.CharField(max_length=32)
    digest = models.CharField(max_length=32)
    length = models.PositiveIntegerField(help_text="In bytes.")
    # A short hash of the text's first bytes, which tells where in a value it could start.
    anchor = models.PositiveIntegerField()
    # Null if the rows that were about the text were deleted.
    replacement = models.TextField(null=True)  # noqa: DJ001

    def __str__(self) -> str:
        return f"Erasure {self.pk}"


class StoredFile(models.Model):
    """A file of `tiebreak.files.storage.DatabaseStorage`."""

    name = models.CharField(max_length=255, unique=True)
    size = models.BigIntegerField()
    created = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name


class StoredChunk(models.Model):
    file = models.ForeignKey(StoredFile, models.CASCADE, related_name="chunks", db_index=False)
    start = models.BigIntegerField(help_text="The place of its first byte in the file.")
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["file", "start"], name="one_chunk_at_a_place")]

    def __str__(self) -> str:
        return f"File {self.file_id} from byte {self.start}"
