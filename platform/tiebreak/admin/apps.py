from django.contrib.admin.apps import AdminConfig


class TiebreakAdminConfig(AdminConfig):
    default_site = "tiebreak.admin.site.TiebreakSite"

    def ready(self) -> None:
        super().ready()
        from tiebreak.admin import overview, users  # noqa: F401

        users.install()
