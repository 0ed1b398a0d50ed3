from routing.router.models import Route
from routing.router.training_data import GivenFiles, load_training_data
from support.routing import PRICES
from tiebreak.progress import silent

BASE = "/api/v1/projects/study/"
EASY = "spelling grammar comma please"


def production(project):
    return {
        row.line.task: row.line.scores
        for row in load_training_data(project, GivenFiles(), "", PRICES, silent).production
    }


def test_outcomes_and_thumbs_attach_to_their_decision(project, trained, api):
    service = api("service")
    name = {"decision_id": service.post(f"{BASE}route/", {"task": EASY, "explore": 0}).json()["decision_id"]}
    assert service.post(f"{BASE}feedback/", {**name, "signal": "down"}).status_code == 201
    assert production(project) == {EASY: {"cheap": 0}}
    codes = [service.post(f"{BASE}outcomes/", {**name, "score": score}).status_code for score in (1, 1, 0.5, 1)]
    assert codes == [201, 200, 201, 201]
    assert service.post(f"{BASE}outcomes/", {"task": "other", "model": "dear", "score": 0}).status_code == 201
    assert production(project) == {EASY: {"cheap": 1}, "other": {"dear": 0}}
    assert Route.objects.get().score == 1
