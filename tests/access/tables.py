"""The whole database as rows: to put a world back cheaply, and to see what a request changed."""

from django.apps import apps
from django.db import connection

MODELS = [
    model for model in apps.get_models() if model._meta.app_label != "contenttypes" and model.__name__ != "Permission"
]
# Any request may touch these.
INCIDENTAL = ("Session",)


def _columns(model):
    return ", ".join(connection.ops.quote_name(field.column) for field in model._meta.concrete_fields)


def read():
    """{model: {primary key: row}}"""
    found = {}
    with connection.cursor() as cursor:
        for model in MODELS:
            cursor.execute(f"SELECT {_columns(model)} FROM {model._meta.db_table}")
            key = model._meta.concrete_fields.index(model._meta.pk)
            found[model] = {row[key]: row for row in cursor.fetchall()}
    return found


def write(tables):
    with connection.cursor() as cursor:
        for model, rows in tables.items():
            places = ", ".join(["%s"] * len(model._meta.concrete_fields))
            cursor.executemany(
                f"INSERT INTO {model._meta.db_table} ({_columns(model)}) VALUES ({places})", [*rows.values()]
            )


def added(before, after):
    return {model: {key: row for key, row in rows.items() if key not in before[model]} for model, rows in after.items()}


def harm(world, mark):
    """The study's rows that are changed or gone, and any other row that now points at them or quotes them."""
    found = []
    for model, rows in read().items():
        if model.__name__ in INCIDENTAL:
            continue
        fields, ours = model._meta.concrete_fields, world.study_rows[model]
        found += [f"changed {model.__name__} {key}" for key, row in ours.items() if rows.get(key) != row]
        for key in rows.keys() - ours.keys():
            links = zip(fields, rows[key], strict=True)
            if mark in str(rows[key]) or any(
                to in world.study_rows.get(one.related_model, ()) for one, to in links if one.is_relation
            ):
                found.append(f"added {model.__name__} {key}")
    return found
