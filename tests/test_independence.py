"""What one test leaves in the process must not reach the next."""

import pytest

from learning.encoder.encoders import LEXICAL, pin
from routing.controller.serving import embedding_cache
from tiebreak.limits.allowances import Rate, seconds_to_wait


@pytest.mark.parametrize("size", [8, 16])
def test_vectors_of_another_size_are_forgotten(size, vector_size):
    vector_size(size)
    assert embedding_cache(pin(LEXICAL))(["the same text"]).shape == (1, size)


@pytest.mark.parametrize("turn", ["first", "second"])
def test_rate_limits_start_unspent(turn, settings):
    settings.RATE_LIMITS = {"once": Rate(1, 3600)}
    assert [seconds_to_wait("once", "someone") > 0 for _ in range(2)] == [False, True]
