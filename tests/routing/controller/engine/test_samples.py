import math

import pytest

from routing.controller.engine.samples import BY_NAME, check_labels
from tiebreak.errors import BadInput


@pytest.mark.parametrize(
    "labels", [{"think": 2}, {"difficulty": "odd"}, {"latency_s": -1}, {"value": math.nan}, {"colour": 1}]
)
def test_an_unusable_label_is_refused_by_name(labels):
    with pytest.raises(BadInput, match=next(iter(labels))):
        check_labels(labels)


def test_a_class_may_be_given_by_name_or_number():
    assert BY_NAME["difficulty"].read(2) == BY_NAME["difficulty"].read("hard") == "hard"
