from django.urls import path

from learning.feedback.api import events, results

VIEWS = {
    "": events.Events,
    "choose/": events.Choose,
    "choices/": events.Choices,
    "comparisons/": events.Queue,
    "categories/": events.Categories,
    "reliability/": results.Reliability,
    "sample/": results.Sample,
    "train/": results.Train,
    "policy/": results.PolicyReport,
    "snapshots/": results.Snapshots,
    "lift/": results.Lift,
    "rules/": results.Rules,
    "rules/markdown/": results.RulesMarkdown,
    "rules/<slug:rule>/": results.RuleAction,
}

urlpatterns = [
    path(f"projects/<slug:slug>/feedback/{route}", view.as_view(), name=f"feedback-{view.__name__.lower()}")
    for route, view in VIEWS.items()
]
