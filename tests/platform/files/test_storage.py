import io
import random

import pytest
from django.core.files.base import ContentFile

from tiebreak.files import storage as module
from tiebreak.files.models import StoredChunk

DATA = random.Random(0).randbytes(1000)


@pytest.fixture
def storage(db, monkeypatch):
    monkeypatch.setattr(module, "CHUNK_BYTES", 64)
    return module.DatabaseStorage()


@pytest.mark.parametrize("size", [0, 1, 64, 65, 1000])
def test_a_file_comes_back_whole(storage, size):
    name = storage.save("uploads/one", ContentFile(DATA[:size]))
    with storage.open(name) as file:
        assert (file.read(), file.size, storage.size(name)) == (DATA[:size], size, size)
    assert all(len(chunk.data) <= 64 for chunk in StoredChunk.objects.all())


def test_a_read_fetches_only_the_chunks_that_it_needs(storage, django_assert_num_queries):
    with storage.open(storage.save("one", ContentFile(DATA))) as file, django_assert_num_queries(2):
        file.seek(-500, io.SEEK_END)
        assert file.read(20) == DATA[500:520]


def test_folders_are_listed_and_a_taken_name_is_not_overwritten(storage):
    names = [storage.save(name, ContentFile(name)) for name in ("a/b/c", "a/d", "a/d", "ab")]
    assert len(set(names)) == 4
    assert storage.listdir("") == (["a"], ["ab"])
    assert storage.listdir("a") == (["b"], ["d", names[2].removeprefix("a/")])


def test_a_save_that_fails_leaves_nothing(storage):
    class Breaking(io.BytesIO):
        def read(self, size):
            if self.tell() > 200:
                raise OSError("The upload broke off.")
            return super().read(size)

    with pytest.raises(OSError, match="broke off"):
        storage.save("one", Breaking(DATA))
    assert not storage.exists("one")
    assert not StoredChunk.objects.exists()


def test_a_file_deleted_while_it_is_read_is_an_error_and_not_a_short_file(storage):
    file = storage.open(storage.save("one", ContentFile(DATA)))
    file.read(10)
    storage.delete("one")
    with pytest.raises(FileNotFoundError):
        file.read()
    with pytest.raises(FileNotFoundError):
        storage.open("one")
    assert not StoredChunk.objects.exists()
