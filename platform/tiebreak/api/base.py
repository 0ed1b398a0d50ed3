"""The base of every API view."""

from typing import Any

from rest_framework.generics import GenericAPIView

from tiebreak.projects.models import Member, Project, Role

CURATORS = (Role.CURATOR,)
CURATORS_AND_SERVICES = (Role.CURATOR, Role.SERVICE)
VOTERS = (Role.CURATOR, Role.ANNOTATOR)


class ProjectView(GenericAPIView[Any]):
    """A token belongs to one project, so `project` is all that a view may read or write."""

    roles: tuple[Role, ...] = CURATORS

    @property
    def member(self) -> Member:
        assert isinstance(self.request.auth, Member)
        return self.request.auth

    @property
    def project(self) -> Project:
        return self.member.project
