from django.contrib.admin.apps import SimpleAdminConfig


class TiebreakAdminConfig(SimpleAdminConfig):
    default_site = "tiebreak.admin.site.TiebreakSite"

    def ready(self) -> None:
        super().ready()
        from tiebreak.admin import sidebar  # noqa: F401  It declares a setting.
