"""The router's mathematics, on arrays and without Django. docs/methods.md gives the formulas."""

from routing.router.engine.dataset import Rows, task_keys
from routing.router.engine.evaluation import evaluate
from routing.router.engine.gate import Settings, retrain
from routing.router.engine.policies import Policy
from routing.router.engine.router import Router, train

__all__ = ["Policy", "Router", "Rows", "Settings", "evaluate", "retrain", "task_keys", "train"]
