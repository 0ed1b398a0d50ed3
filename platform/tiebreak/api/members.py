"""The API's routes for members, and for the tokens and invite links that let them in."""

from functools import partial

from django.db import transaction
from django.urls import path
from django_filters import CharFilter, ChoiceFilter, FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tiebreak.api.base import ProjectRows, RowDetail, RowList
from tiebreak.api.bodies import Body
from tiebreak.api.lists import FlagFilter, NameFilter
from tiebreak.errors import Conflict
from tiebreak.projects.credentials import issue_token, revoke, set_budget
from tiebreak.projects.invites import MAX_DAYS, MAX_USES, create_invite, expiry_after, invite_url
from tiebreak.projects.members import add_member, change_member, follow_groups
from tiebreak.projects.models import BUDGET_HELP, Invite, Member, Role, Token
from tiebreak.projects.vocabulary import Vocabulary, stored

document = partial(extend_schema, tags=["access"])


class MemberSerializer(serializers.ModelSerializer[Member]):
    class Meta:
        model = Member
        fields = read_only_fields = ("id", "name", "role", "is_active", "from_groups", "created")


class NewMemberSerializer(Body):
    name = serializers.CharField(help_text="A member of that name is added if there is none.")
    role = serializers.ChoiceField(Role.choices)


class NewTokenSerializer(NewMemberSerializer):
    monthly_budget = serializers.FloatField(default=None, allow_null=True, min_value=0, help_text=BUDGET_HELP)


class BudgetSerializer(Body):
    monthly_budget = serializers.FloatField(min_value=0, help_text=BUDGET_HELP)


class MemberChangeSerializer(Body):
    role = serializers.ChoiceField(Role.choices, required=False)
    is_active = serializers.BooleanField(
        required=False, help_text="False ends their access, tokens too. Their votes stay."
    )
    from_groups = serializers.BooleanField(
        required=False, help_text="Whether each single sign-on sets the other two. Changing either switches it off."
    )


class TokenSerializer(serializers.ModelSerializer[Token]):
    name = serializers.CharField(source="member.name")
    role = serializers.ChoiceField(Role.choices, source="member.role")

    class Meta:
        model = Token
        fields: tuple[str, ...] = ("id", "name", "role", "prefix", "created", "last_used", "revoked", "monthly_budget")


class IssuedTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="Shown once; only its hash is stored.")

    class Meta(TokenSerializer.Meta):
        fields = (*TokenSerializer.Meta.fields, "token")


class InviteSerializer(serializers.ModelSerializer[Invite]):
    name = serializers.CharField(source="member.name", allow_null=True, help_text="Whose personal link it is.")

    class Meta:
        model = Invite
        fields: tuple[str, ...] = ("id", "name", "role", "prefix", "created", "expires", "max_uses", "uses", "revoked")


class IssuedInviteSerializer(InviteSerializer):
    url = serializers.URLField(read_only=True, help_text="Shown once; only its hash is stored.")

    class Meta(InviteSerializer.Meta):
        fields = (*InviteSerializer.Meta.fields, "url")


class NewInviteSerializer(Body):
    role = serializers.ChoiceField(Role.choices, default=Role.ANNOTATOR.value)
    name = serializers.CharField(default="", help_text="Makes it this annotator's own link, with no sign-up.")
    days = serializers.IntegerField(min_value=1, max_value=MAX_DAYS, default=None, allow_null=True)
    max_uses = serializers.IntegerField(min_value=1, max_value=MAX_USES, default=None, allow_null=True)


class MemberFilter(FilterSet):  # type: ignore[misc]
    name = CharFilter()
    role = ChoiceFilter(choices=Role.choices)
    is_active = FlagFilter()


class CredentialFilter(FilterSet):  # type: ignore[misc]
    name = NameFilter(Vocabulary("member", stored(Member, "name")), "member__name")
    revoked = FlagFilter("revoked", "isnull", exclude=True)


class Members(ProjectRows):
    queryset = Member.objects.all()
    serializer_class = MemberSerializer


class Tokens(ProjectRows):
    queryset = Token.objects.select_related("member")
    serializer_class = TokenSerializer
    project_field = "member__project"


class Invites(ProjectRows):
    queryset = Invite.objects.select_related("member")
    serializer_class = InviteSerializer


class CredentialDetail(RowDetail):
    # Untagged, since it is inherited under other tags too.
    @extend_schema(summary="Revoke it; its record stays")
    def delete(self, request: Request, pk: int) -> Response:
        revoke(self.get_object(), actor=self.member.name)
        return Response(status=204)


@document(summary="List members")
class MemberList(Members, RowList):
    filterset_class = MemberFilter
    example = {"name": "ada", "role": "annotator"}

    @document(summary="Add a member", request=NewMemberSerializer, responses={201: MemberSerializer})
    def post(self, request: Request, slug: str) -> Response:
        member = add_member(self.project, **self.checked(NewMemberSerializer), actor=self.member.name)
        return Response(MemberSerializer(member).data, status=201)


@document(summary="Read a member")
class MemberDetail(Members, RowDetail):
    example = {"is_active": True}

    @document(summary="Change a member's role, or end their access", request=MemberChangeSerializer)
    def patch(self, request: Request, pk: int) -> Response:
        member = self.get_object()
        present = {"role": member.role, "is_active": member.is_active}
        wanted = present | self.checked(MemberChangeSerializer)
        follows = wanted.pop("from_groups", None)
        if member == self.member and (wanted != present or follows not in (None, member.from_groups)):
            raise Conflict("You cannot change your own access. Ask another curator.")
        with transaction.atomic():
            change_member(member, **wanted, actor=self.member.name)
            if follows is not None:
                follow_groups(member, follows, actor=self.member.name)
        return Response(MemberSerializer(member).data)


@document(summary="List tokens, without their secrets")
class TokenList(Tokens, RowList):
    shows_secret = True
    filterset_class = CredentialFilter
    example = {"name": "dashboard", "role": "viewer"}

    @document(summary="Issue a token", request=NewTokenSerializer, responses={201: IssuedTokenSerializer})
    def post(self, request: Request, slug: str) -> Response:
        token, secret = issue_token(self.project, **self.checked(NewTokenSerializer), actor=self.member.name)
        return Response({**TokenSerializer(token).data, "token": secret}, status=201)


@document(summary="Read a token's record")
class TokenDetail(Tokens, CredentialDetail):
    pass


class TokenBudget(Tokens):
    example = {"monthly_budget": 100}

    @document(summary="Set a token's monthly budget for the proxy", request=BudgetSerializer)
    def put(self, request: Request, pk: int) -> Response:
        token = self.get_object()
        set_budget(token, **self.checked(BudgetSerializer), actor=self.member.name)
        return Response(TokenSerializer(token).data)

    @document(summary="Lift a token's monthly budget")
    def delete(self, request: Request, pk: int) -> Response:
        set_budget(self.get_object(), None, actor=self.member.name)
        return Response(status=204)


@document(summary="List invite links, without their secrets")
class InviteList(Invites, RowList):
    shows_secret = True
    filterset_class = CredentialFilter
    example = {"role": "annotator", "days": 7}

    @document(summary="Make an invite link", request=NewInviteSerializer, responses={201: IssuedInviteSerializer})
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(NewInviteSerializer)
        expires = expiry_after(given.pop("days"))
        invite, secret = create_invite(self.project, **given, expires=expires, actor=self.member.name)
        url = invite_url(secret, request.build_absolute_uri("/"))
        return Response({**InviteSerializer(invite).data, "url": url}, status=201)


@document(summary="Read an invite link's record")
class InviteDetail(Invites, CredentialDetail):
    pass


urlpatterns = [
    path("projects/<slug:slug>/members/", MemberList.as_view(), name="members"),
    path("members/<int:pk>/", MemberDetail.as_view(), name="member"),
    path("projects/<slug:slug>/tokens/", TokenList.as_view(), name="tokens"),
    path("tokens/<int:pk>/budget/", TokenBudget.as_view(), name="token-budget"),
    path("tokens/<int:pk>/", TokenDetail.as_view(), name="token"),
    path("projects/<slug:slug>/invites/", InviteList.as_view(), name="invites"),
    path("invites/<int:pk>/", InviteDetail.as_view(), name="invite"),
]
