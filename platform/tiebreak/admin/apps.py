from django.contrib.admin.apps import AdminConfig


class TiebreakAdminConfig(AdminConfig):
    default_site = "tiebreak.admin.site.TiebreakSite"

    def ready(self) -> None:
        super().ready()  # Imports each app's `admin` module.
        from tiebreak.admin import members, projects  # noqa: F401
