"""Where the records of training may quote users' texts. A version's weights are never changed."""

from learning.versions.models import GateDecision, ModelVersion
from tiebreak.erasure.places import Place, register

register(
    Place(ModelVersion, "versions' metrics", remarks=["metrics"]),
    Place(GateDecision, "gate decisions", remarks=["reason", "metrics"]),
)
