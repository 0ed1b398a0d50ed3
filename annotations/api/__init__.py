from annotations.api import assignments, corrections, gold, records, results

urlpatterns = [url for routes in (assignments, results, records, gold, corrections) for url in routes.urlpatterns]
