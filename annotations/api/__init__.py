from annotations.api import assignments, corrections, gold, records, results, rewrites

urlpatterns = [
    url for routes in (assignments, results, records, rewrites, gold, corrections) for url in routes.urlpatterns
]
