"""The project settings that govern the router."""

from dataclasses import dataclass

from tiebreak.projects.options import Options, option, register


@register
@dataclass(frozen=True)
class RouterOptions(Options):
    title = "Router"

    router_keep_quality: float = option(0.95, "The share of the best model's quality to keep, by default.", high=1)
    router_explore: float = option(0.02, "The share of API requests that explore, to learn about other models.", high=1)
    router_scheduled: bool = option(True, "Once there is a router, retrain it every hour that brings enough new rows.")
    router_min_new_rows: int = option(10, "The new rows that a retrain needs.")
    router_margin: float = option(0.005, "The held-out gain that a new version must bring.", high=1)
    router_filter_source: str = option("", "Learn only from production rows of this source. Empty means all.")
    router_models: str = option("", "Learn about and proxy only these models, separated by commas. Empty means all.")
    router_use_votes: bool = option(True, "Learn from the project's judged comparisons too.")

    @property
    def models(self) -> set[str]:
        return {name.strip() for name in self.router_models.split(",")} - {""}
