import hashlib
import stat

import diskcache
import pytest

from rlhf_lab.core import cache
from rlhf_lab.core.cache import Cache


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RLHF_LAB_CACHE", str(tmp_path))


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def fill(kind, maker, count=10):
    keys = [str(number) for number in range(count)]
    Cache(kind, maker).get(keys, lambda new: [maker.encode() * 20_000 for _ in new])
    return keys


def test_only_its_user_can_read_it(tmp_path, monkeypatch):
    tmp_path.chmod(0o755)
    fill("answers", "a")
    assert (mode(Cache("answers", "a").path), mode(tmp_path)) == (0o700, 0o755)
    monkeypatch.delenv("RLHF_LAB_CACHE")
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path)
    fill("answers", "b")
    assert mode(tmp_path) == 0o700


def test_the_oldest_of_a_kind_go_whoever_made_them(monkeypatch):
    monkeypatch.setitem(cache.SETTINGS, "size_limit", 600_000)
    keys = fill("answers", "a")
    for maker in "abcde":
        fill("features", maker)
    assert (Cache("features", "a").path / "cache.db").stat().st_size <= 600_000
    assert not Cache("features", "a").stored(keys)
    assert Cache("features", "e").stored(keys) == dict.fromkeys(keys, b"e" * 20_000)
    assert len(Cache("answers", "a").stored(keys)) == 10


def test_answers_in_0_2s_format_are_not_paid_for_again(tmp_path):
    new = Cache("answers", "a")
    with diskcache.Cache(tmp_path / "answers-2" / new.digest, eviction_policy="none") as old:
        old.set(hashlib.sha256(b"paid").digest(), b"yes")
        old.set(hashlib.sha256(b"pickled").digest(), ["no"])
    assert new.get(["paid", "pickled"], lambda keys: [b"new"]) == [b"yes", b"new"]
