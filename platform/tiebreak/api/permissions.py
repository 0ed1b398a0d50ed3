from typing import TYPE_CHECKING

from rest_framework.exceptions import NotFound
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from tiebreak.projects.models import Member, Role

# DRF's views import this module while they load.
if TYPE_CHECKING:
    from rest_framework.views import APIView


class HasRole(BasePermission):
    """Lets in the roles that the view lists in `roles` (curators alone by default), within their own project."""

    message = "This token's role may not do that."

    def has_permission(self, request: Request, view: "APIView") -> bool:
        member = request.auth
        if not isinstance(member, Member):
            return False
        if view.kwargs.get("slug", member.project.slug) != member.project.slug:
            raise NotFound("This token has no project of that name.")
        if member.role == Role.VIEWER and request.method not in SAFE_METHODS:
            return False
        readers = getattr(view, "reading_roles", None) if request.method in SAFE_METHODS else None
        return member.role in (readers or getattr(view, "roles", (Role.CURATOR,)))
