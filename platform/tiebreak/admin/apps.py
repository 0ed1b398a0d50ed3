from django.contrib.admin.apps import AdminConfig


class TiebreakAdminConfig(AdminConfig):
    default_site = "unfold.sites.UnfoldAdminSite"
