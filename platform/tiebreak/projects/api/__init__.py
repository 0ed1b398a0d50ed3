from django.urls import path

from tiebreak.projects.api import access, log, projects

urlpatterns = [
    path("projects/", projects.ProjectList.as_view(), name="projects"),
    path("projects/<slug:slug>/", projects.ProjectDetail.as_view(), name="project"),
    path("projects/<slug:slug>/deletion/", projects.Deletion.as_view(), name="delete-project"),
    path("projects/<slug:slug>/members/", access.MemberList.as_view(), name="members"),
    path("members/<int:pk>/", access.MemberDetail.as_view(), name="member"),
    path("projects/<slug:slug>/tokens/", access.TokenList.as_view(), name="tokens"),
    path("tokens/<int:pk>/", access.TokenDetail.as_view(), name="token"),
    path("projects/<slug:slug>/invites/", access.InviteList.as_view(), name="invites"),
    path("invites/<int:pk>/", access.InviteDetail.as_view(), name="invite"),
    path("projects/<slug:slug>/audit/", log.AuditList.as_view(), name="audit"),
    path("audit/<int:pk>/", log.AuditDetail.as_view(), name="audit-entry"),
]
