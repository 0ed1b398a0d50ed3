from django.apps import AppConfig


class ProxyConfig(AppConfig):
    name = "routing.proxy"

    def ready(self) -> None:
        from routing.proxy import diagnostics, duel_pairs, jobs, options  # noqa: F401
