import numpy as np
import pytest

from learning.encoder.cache import embed
from learning.encoder.encoders import DEFAULT, LEXICAL, load_encoder
from learning.encoder.models import Vector
from tiebreak.errors import BadInput

TEXTS = ["How do I boil an egg?", "Cooking eggs in hot water", "The central bank raised its rates. " * 200]


def test_the_lexical_encoder_goes_by_shared_words():
    one, same, other, empty = load_encoder(LEXICAL).encode(["boil an egg", "Boil an egg!", "bank rates", ""])
    assert (one @ same, one @ other, empty @ empty) == pytest.approx((1, 0, 0), abs=1e-6)


def test_a_missing_model_names_the_way_out(tmp_path):
    with pytest.raises(BadInput, match="TIEBREAK_ENCODER=lexical"):
        load_encoder(str(tmp_path))


@pytest.mark.service
@pytest.mark.django_db
def test_the_real_encoder_goes_by_meaning_ignores_padding_and_is_cached():
    try:
        encoder = load_encoder(DEFAULT)
    except BadInput as error:
        pytest.skip(str(error))
    vectors = embed([*TEXTS, TEXTS[0]], DEFAULT)
    assert vectors[0] @ vectors[1] > 0.4 > 0.2 > vectors[0] @ vectors[2]
    assert vectors[3] == pytest.approx(encoder.encode(TEXTS[:1])[0], abs=1e-5)
    assert Vector.objects.update(values=np.ones(encoder.size, "<f4").tobytes()) == 3
    assert (embed(TEXTS, DEFAULT) == 1).all()
