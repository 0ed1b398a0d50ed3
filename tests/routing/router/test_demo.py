from routing.router.demo import train_router
from routing.router.models import Route


def test_the_demo_step_spreads_its_traffic(project):
    train_router(project)
    assert Route.objects.count() == 60
    assert Route.objects.values("model").distinct().count() == 3
