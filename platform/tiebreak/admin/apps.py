from django.contrib.admin.apps import AdminConfig


class TiebreakAdminConfig(AdminConfig):
    default_site = "tiebreak.admin.site.TiebreakSite"
