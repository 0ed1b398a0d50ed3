from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import badge, list_url
from tiebreak.admin.forms import EditForm, form_page
from tiebreak.projects.members import change_member
from tiebreak.projects.models import Member, Role

ROLE_HELP = (
    "Annotators vote. Curators run the project and see all of it. Services are programs that import and use the "
    "trained models through the API. Viewers read results and exports through the API, and change nothing."
)


class MemberForm(EditForm):
    role = forms.ChoiceField(choices=Role.choices, help_text=ROLE_HELP)
    is_active = forms.BooleanField(
        label="Active", required=False, help_text="Switch off to end their access, tokens too. Their votes stay."
    )


@admin.register(Member)
class MemberAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "People", "group", 20
    add_page, add_label = "invite", "Invite"
    empty_text = "People become members when they open an invite link."
    list_display = ("name", "role", "status", "signs_in_with", "created")
    list_filter = ("role", "is_active")
    list_select_related = ("user",)
    search_fields = ("name",)
    ordering = ("name",)

    @admin.display(ordering="is_active")
    def status(self, member: Member) -> str:
        return badge("Active", "good") if member.is_active else badge("Deactivated")

    def signs_in_with(self, member: Member) -> str:
        if member.user is None:
            return "API token"
        return "Password" if member.user.has_usable_password() else "Personal link"

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Any:
        member = self.row_or_404(request, object_id)

        def save(**values: Any) -> HttpResponse:
            change_member(member, actor=request.user.get_username(), **values)
            messages.success(request, "The member is saved.")
            return redirect(list_url(Member))

        form = MemberForm(request, initial={"role": member.role, "is_active": member.is_active})
        return form_page(request, form, save, button="Save", title=member.name, opts=self.opts, original=member)
