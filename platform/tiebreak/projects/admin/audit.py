from django.contrib import admin

from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.projects.models import AuditEntry
from tiebreak.text import shorten


@admin.register(AuditEntry)
class AuditAdmin(ReadOnlyProjectAdmin):
    icon, position = "history", 90
    rows_name = "audit entries"
    list_display = ("created", "actor", "action", "about", "why")
    list_filter = ("action", "actor", "created")
    search_fields = ("actor", "action", "subject", "reason")
    fields = ("created", "actor", "action", "subject", "reason", "details")
    ordering = ("-pk",)

    @admin.display(description="subject")
    def about(self, entry: AuditEntry) -> str:
        return shorten(entry.subject)

    @admin.display(description="reason")
    def why(self, entry: AuditEntry) -> str:
        return shorten(entry.reason)
