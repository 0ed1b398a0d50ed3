"""The router's mathematics, on arrays and without Django. docs/methods.md gives the formulas."""

from routing.router.engine.costs import Prices, unit_prices
from routing.router.engine.evaluation import Report, evaluate, held_out_report
from routing.router.engine.gate import Retrained, Settings, retrain
from routing.router.engine.policies import Policy, Route
from routing.router.engine.router import Router
from routing.router.engine.rows import Rows, task_keys
from routing.router.engine.screening import objection, worst
from routing.router.engine.training import train

__all__ = [
    "Policy",
    "Prices",
    "Report",
    "Retrained",
    "Route",
    "Router",
    "Rows",
    "Settings",
    "evaluate",
    "held_out_report",
    "objection",
    "retrain",
    "task_keys",
    "train",
    "unit_prices",
    "worst",
]
