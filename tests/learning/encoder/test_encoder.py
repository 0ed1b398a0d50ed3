import shutil

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from sklearn.feature_extraction.text import HashingVectorizer

from learning.encoder.cache import embed
from learning.encoder.encoders import DEFAULT, LEXICAL, NETWORK, TOKENIZER, Pin, load_encoder, normalise, pin
from learning.encoder.models import Vector
from tiebreak.errors import BadInput

TEXTS = ["How do I boil an egg?", "Cooking eggs in hot water", "The central bank raised its rates. " * 200]
COMMIT = "751bff37182d3f1213fa05d7196b954e230abad9"


def test_the_lexical_encoder_hashes_as_scikit_learn_does_which_stored_versions_rest_on():
    texts = [
        "Boil an egg, boil an EGG!",
        "",
        "İstanbul'da snake_case 3.14 ß 你好，世界 🙂",
        "a " * 50,
        " ".join(map(str, range(99))),
    ]
    hasher = HashingVectorizer(
        n_features=1024, ngram_range=(1, 2), token_pattern=r"[^\W_]+", norm=None, dtype=np.float32
    )
    counts = hasher.transform(texts).toarray()
    assert np.array_equal(load_encoder(pin(LEXICAL)).encode(texts), normalise(np.sign(counts) * np.log1p(abs(counts))))


def test_the_lexical_encoder_goes_by_shared_words():
    one, same, other, empty = load_encoder(pin(LEXICAL)).encode(["boil an egg", "Boil an egg!", "bank rates", ""])
    assert (one @ same, one @ other, empty @ empty) == pytest.approx((1, 0, 0), abs=1e-6)


def test_a_missing_model_names_the_way_out(tmp_path):
    with pytest.raises(BadInput, match="TIEBREAK_ENCODER=lexical"):
        pin(str(tmp_path))


@pytest.mark.django_db
def test_the_real_encoder_goes_by_meaning_ignores_padding_and_is_cached_by_revision(default_encoder):
    encoder = load_encoder(default_encoder)
    vectors = embed([*TEXTS, TEXTS[0]], default_encoder)
    assert vectors[0] @ vectors[1] > 0.4 > 0.2 > vectors[0] @ vectors[2]
    assert vectors[3] == pytest.approx(encoder.encode(TEXTS[:1])[0], abs=1e-5)
    assert Vector.objects.filter(revision=COMMIT).update(values=np.ones(encoder.size, "<f4").tobytes()) == 3
    assert (embed(TEXTS, default_encoder) == 1).all()
    assert embed(TEXTS[:2], Pin(DEFAULT, "")) == pytest.approx(vectors[:2], abs=1e-5)


@pytest.mark.django_db
@pytest.mark.parametrize("name", [LEXICAL, DEFAULT])
@pytest.mark.parametrize("repeats", [150, 5000])
def test_both_ends_are_read_except_for_versions_without_a_revision(default_encoder, name, repeats):
    body = "The central bank raised its rates. " * repeats
    texts = [f"Eggs. {body}So it is six.", f"Eggs. {body}So it is five.", f"Tides. {body}So it is six."]
    new, old = embed(texts, pin(name)), embed(texts, Pin(name, ""))
    assert [bool(np.allclose(new[0], other, atol=1e-5)) for other in new[1:]] == [False, False]
    assert [bool(np.allclose(old[0], other, atol=1e-5)) for other in old[1:]] == [True, False]


def test_a_branch_is_pinned_to_its_commit(default_encoder):
    assert default_encoder == pin(f"{DEFAULT}@{COMMIT}") == (DEFAULT, COMMIT)
    assert len(pin(f"{DEFAULT}@main").revision) == len(COMMIT)


def test_a_folder_whose_files_change_no_longer_serves_its_versions(default_encoder, tmp_path):
    shutil.copy(hf_hub_download(DEFAULT, TOKENIZER, revision=COMMIT), tmp_path)
    (tmp_path / "model.onnx").symlink_to(hf_hub_download(DEFAULT, NETWORK, revision=COMMIT))
    before = pin(str(tmp_path))
    with (tmp_path / TOKENIZER).open("a") as file:
        file.write("\n")
    with pytest.raises(BadInput, match="files have changed"):
        load_encoder(before)
    assert load_encoder(pin(str(tmp_path))).size == 384
