"""Accounts, for superusers. Roles in projects take the place of Django's groups and permissions."""

from html import unescape
from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from django.contrib.auth.models import Group, User
from django.http import HttpRequest
from django.template.response import TemplateResponse
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm

from tiebreak.admin.lists import CappedAdmin


class UserAdmin(DjangoUserAdmin, CappedAdmin):  # type: ignore[type-arg,misc]
    section, icon = "Site", "manage_accounts"
    form, add_form, change_password_form = UserChangeForm, UserCreationForm, AdminPasswordChangeForm
    list_display = ("username", "is_active", "is_staff", "is_superuser", "last_login")
    list_filter = ("is_active", "is_staff", "is_superuser")
    readonly_fields = ("last_login", "date_joined")
    fieldsets = (
        (None, {"fields": ("username", "password", "email", "last_login", "date_joined")}),
        ("Access", {"fields": ("is_active", "is_staff", "is_superuser")}),
    )

    def has_module_permission(self, request: HttpRequest) -> bool:
        return bool(request.user.is_superuser)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_module_permission(request)

    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> Any:
        response = super().user_change_password(request, id, form_url)
        if isinstance(response, TemplateResponse) and response.context_data:
            # Django escapes the name here, and the template escapes it again.
            response.context_data["title"] = unescape(response.context_data["title"])
        return response

    has_add_permission = has_change_permission = has_delete_permission = has_view_permission


def install() -> None:
    admin.site.unregister([User, Group])
    admin.site.register(User, UserAdmin)
