from learning.feedback.choosing import choose
from learning.feedback.models import Posterior
from learning.feedback.recording import record_events
from support.feedback import thumb


def test_models_with_thumbs_are_candidates_before_the_first_update(project):
    record_events(project, [thumb(model="a"), thumb("down", model="b"), thumb("neutral", model="c"), thumb()])
    assert not Posterior.objects.exists()
    assert set(choose(project, "commit this").probabilities) == {"a", "b"}
