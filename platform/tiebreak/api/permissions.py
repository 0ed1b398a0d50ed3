from rest_framework.exceptions import NotFound
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.views import APIView

from tiebreak.projects.models import Member, Role


class HasRole(BasePermission):
    """Lets in the roles that the view lists in `roles` (curators alone by default), within their own project."""

    message = "This token's role may not do that."

    def has_permission(self, request: Request, view: APIView) -> bool:
        member = request.auth
        if not isinstance(member, Member):
            return False
        if view.kwargs.get("slug", member.project.slug) != member.project.slug:
            raise NotFound("This token has no project of that name.")
        return member.role in getattr(view, "roles", (Role.CURATOR,))
