"""The encoder for other languages, and the BERT in numpy that runs it."""

import sys

import numpy as np
import pytest

from learning.encoder.encoders import MULTILINGUAL, load_encoder, needs_download, pin
from tiebreak.errors import BadInput

# Four requests in English, German, Spanish, Russian, Chinese, Japanese, Arabic and Hindi, translated by a model.
REQUESTS = [
    ["Will it rain tomorrow?", "I want my money back.", "How do I boil an egg?", "Book me a flight."],
    ["Wird es morgen regnen?", "Ich will mein Geld zurück.", "Wie koche ich ein Ei?", "Buche mir einen Flug."],
    ["¿Lloverá mañana?", "Quiero que me devuelvan el dinero.", "¿Cómo cuezo un huevo?", "Resérvame un vuelo."],
    ["Завтра будет дождь?", "Я хочу вернуть свои деньги.", "Как сварить яйцо?", "Забронируй мне авиабилет."],
    ["明天会下雨吗", "我想要退款。", "怎么煮鸡蛋", "帮我订一张机票。"],
    ["明日は雨が降りますか", "返金してほしいです。", "卵のゆで方を教えて。", "飛行機を予約して。"],
    ["هل ستمطر غدا؟", "أريد استرداد نقودي.", "كيف أسلق بيضة؟", "احجز لي رحلة طيران."],
    ["क्या कल बारिश होगी?", "मुझे मेरे पैसे वापस चाहिए।", "अंडा कैसे उबालें?", "मेरे लिए एक उड़ान बुक करो।"],
]


@pytest.fixture(scope="module")
def encoder():
    try:
        return load_encoder(pin(MULTILINGUAL))
    except BadInput as error:
        pytest.skip(str(error))


def matches(encoder):
    """Count the translations that are nearest to their own English request."""
    english, *others = map(encoder.encode, REQUESTS)
    return sum(((one @ english.T).argmax(1) == np.arange(len(one))).sum() for one in others)


def test_each_translation_finds_its_request_which_the_default_cannot_do(encoder, default_encoder):
    assert matches(encoder) == 28
    assert matches(load_encoder(default_encoder)) < 20
    assert not needs_download(pin(MULTILINGUAL))


def test_it_ignores_padding_and_reads_both_ends_of_a_long_text(encoder):
    body = "央行再次提高了利率。" * 100
    texts = [f"{body}{REQUESTS[4][2] * 20}", f"{body}{REQUESTS[4][3] * 20}", *REQUESTS[0][2:], "", "\0 😀"]
    vectors = encoder.encode(texts)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert vectors[2] == pytest.approx(encoder.encode(texts[2:3])[0], abs=1e-5)
    assert (vectors[:2] @ vectors[2:4].T).argmax(0).tolist() == [0, 1]


def test_without_safetensors_it_names_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(BadInput, match=r"multilingual encoder needs safetensors.*pip install 'safetensors"):
        load_encoder(pin(MULTILINGUAL))
