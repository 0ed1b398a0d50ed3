"""Opens every list of the admin in the database that the environment names, and prints what each took, as JSON."""

import json
import re
import time
from typing import Any


def measure() -> dict[str, Any]:
    from django.contrib import admin
    from django.contrib.auth.models import User
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    from tiebreak.admin.current import page_url
    from tiebreak.admin.pages import pages
    from tiebreak.projects.models import Project

    client = Client(headers={"Host": "127.0.0.1"})
    user, _ = User.objects.get_or_create(username="benchmark", is_staff=True, is_superuser=True)
    client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
    admin.autodiscover()
    lists = [f"{model._meta.app_label}_{model._meta.model_name}_changelist" for model in admin.site._registry]
    project, results = Project.objects.latest("pk"), {}
    for name in ["index", *lists, *(page.name for page in pages.values() if page.title and not page.under)]:
        client.get(url := page_url(name, project))
        started = time.perf_counter()
        with CaptureQueriesContext(connection) as queries:
            assert client.get(url).status_code == 200, url
        results[re.sub("^/admin/p/[^/]+/", "", url) or "overview"] = {
            "queries": len(queries),
            "sql_ms": 1000 * sum(float(query["time"]) for query in queries),
            "ms": 1000 * (time.perf_counter() - started),
        }
    return results


if __name__ == "__main__":
    import django

    django.setup()
    print(json.dumps(measure()))
