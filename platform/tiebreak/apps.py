"""A fixed order for the parts that apps register, since the order of imports is an accident."""

from django.apps import apps


def app_position(module: str) -> int:
    """Return the place in INSTALLED_APPS of the app that holds `module`. One outside every app comes last."""
    return [*apps.get_app_configs(), None].index(apps.get_containing_app_config(module))
