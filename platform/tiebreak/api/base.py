"""The base classes of the API's views, and its error responses.

Every error is JSON: `{FIELD: [messages]}`, or `{"detail": message}` where no field is to blame.
"""

from collections.abc import Collection, Iterable
from functools import partial
from typing import Any, ClassVar

from django.core.exceptions import SuspiciousOperation
from django.db.models import BigIntegerField, QuerySet
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import APIException, NotFound, ParseError
from rest_framework.generics import GenericAPIView, ListAPIView, RetrieveAPIView
from rest_framework.mixins import ListModelMixin
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.permissions import SAFE_METHODS
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer
from rest_framework.views import exception_handler

from tiebreak.api import idempotency
from tiebreak.api.bodies import check_value
from tiebreak.api.lists import PAGE_PARAMETERS, filters_of
from tiebreak.errors import BadInput, BadRow, Conflict, Forbidden, check_parameters
from tiebreak.projects.models import VOTING_ROLES, Member, Project, Role
from tiebreak.text import shorten

CURATORS = (Role.CURATOR,)
CURATORS_AND_SERVICES = (Role.CURATOR, Role.SERVICE)
CURATORS_AND_VIEWERS = (Role.CURATOR, Role.VIEWER)
# Who may read rankings and what else was learned.
READERS = (Role.CURATOR, Role.SERVICE, Role.VIEWER)
VOTERS = VOTING_ROLES
EVERYONE = tuple(Role)


class LengthRequired(APIException):
    status_code = 411
    default_detail = "Send the body with a Content-Length header, not in chunks."


class IgnoreAccept(DefaultContentNegotiation):
    """Each route has one kind of answer, and an export's errors are JSON although its rows are not."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


class ProjectView(GenericAPIView[Any]):
    """A token belongs to one project, so `project` is all that a view may read or write."""

    roles: tuple[Role, ...] = CURATORS
    content_negotiation_class = IgnoreAccept
    # A view that also has `get` may name other roles for it.
    reading_roles: tuple[Role, ...] | None = None
    # The query parameters that `get` takes, besides a list's filters and pages. Any other is refused.
    query: ClassVar[Collection[str]] = ()
    # Those that may be given more than once.
    repeatable: ClassVar[Collection[str]] = ()
    # A JSON body for the docs page, where placeholders would be refused. Names in it are those of `tiebreak demo`.
    example: ClassVar[dict[str, Any]] = {}
    # False for a view whose requests are safe to repeat as they are, and too many to record.
    takes_idempotency_key: ClassVar[bool] = True
    # True if an answer to a change holds a secret, which must not be kept for a repeat.
    shows_secret: ClassVar[bool] = False

    @property
    def member(self) -> Member:
        assert isinstance(self.request.auth, Member)
        return self.request.auth

    @property
    def project(self) -> Project:
        return self.member.project

    @property
    def is_service(self) -> bool:
        """Tell whether the caller is a service, which sees only the rows that it sent."""
        return isinstance(self.request.auth, Member) and self.request.auth.role == Role.SERVICE

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if any(isinstance(part, int) and part > BigIntegerField.MAX_BIGINT for part in kwargs.values()):
            raise NotFound("No id is that large.")
        # Django would read such a body as empty.
        if "Transfer-Encoding" in request.headers and not request.headers.get("Content-Length"):
            raise LengthRequired
        for name, given in request.query_params.lists():
            check_value([name, *given], name)
        check_parameters(request.query_params.lists(), self.query_names(), self.repeatable)
        if self.takes_idempotency_key and request.method not in SAFE_METHODS and idempotency.HEADER in request.headers:
            self._act_once(str(request.method).lower())

    def _act_once(self, method: str) -> None:
        """Wrap this request's handler, which DRF looks up after `initial`."""
        if handler := getattr(self, method, None):

            def once(request: Request, **ids: Any) -> Response:
                handle = partial(handler, request, **ids)
                return idempotency.act_once(request, self.project, handle, shows_secret=self.shows_secret)

            setattr(self, method, once)

    def query_names(self) -> list[str]:
        if self.request.method not in SAFE_METHODS:
            return []
        return [*self.query, *filters_of(self), *(PAGE_PARAMETERS if isinstance(self, ListModelMixin) else ())]

    def checked(self, serializer: type[BaseSerializer[Any]], data: Any = None) -> dict[str, Any]:
        """Validate the request's body, or `data`, with `serializer`, and return the validated values."""
        parsed = serializer(data=self.request.data if data is None else data)
        parsed.is_valid(raise_exception=True)
        return dict(parsed.validated_data)


class ProjectRows(ProjectView):
    """A view of those rows of `queryset` that belong to the token's project."""

    project_field: ClassVar[str] = "project"

    def get_queryset(self) -> QuerySet[Any]:
        rows = super().get_queryset()
        if getattr(self, "swagger_fake_view", False):
            return rows.none()
        return rows.filter(**{self.project_field: self.project})


class RowList(ProjectRows, ListAPIView[Any]):
    pass


class RowDetail(ProjectRows, RetrieveAPIView[Any]):
    filter_backends = ()


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    """Answer `BadInput`, and Django's limits on forms and queries, in the shape of DRF's own errors."""
    if isinstance(error, SuspiciousOperation):
        error = ParseError(shorten(error, 200))
    if not isinstance(error, BadInput):
        return exception_handler(error, context)
    field = "rows" if isinstance(error, BadRow) and "rows" in context["request"].data else error.field
    body = {field: [str(error)]} if field is not None else {"detail": str(error)}
    status = 409 if isinstance(error, Conflict) else 403 if isinstance(error, Forbidden) else 400
    return Response({**error.details, **body}, status=status)


@csrf_exempt
def unknown_route(request: HttpRequest) -> JsonResponse:
    hint = "/api/v1/docs/ lists them" if request.path.endswith("/") else "every route ends with a slash"
    return JsonResponse({"detail": f"There is no route {shorten(request.path, 200)}; {hint}."}, status=404)
