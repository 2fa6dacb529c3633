from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import vaeprobe
from vaeprobe.adapters.families.common.reference import ReferenceAdapter
from vaeprobe.utils import cache

QUICK = {"per_class": "5", "limit": 60}


@pytest.fixture
def calls(monkeypatch):
    """The names of the adapter's methods that the probes call; the checks at loading are left out."""
    made = []
    monkeypatch.setattr("vaeprobe.checks.preflight", lambda model, texts: [])
    for name in ("encode", "score", "step", "states"):
        method = getattr(ReferenceAdapter, name)
        monkeypatch.setattr(ReferenceAdapter, name, lambda *a, _m=method, _n=name: made.append(_n) or _m(*a))
    return made


def test_a_cached_report_is_the_same_and_does_no_model_work(tmp_path, trained, calls, monkeypatch):
    model = trained.save(tmp_path)
    loaded = vaeprobe.load(model)
    monkeypatch.setattr("vaeprobe.api.loading.open_model", lambda *given: loaded)
    first = vaeprobe.report(model, **QUICK)
    assert set(calls) == {"encode", "score", "step", "states"}
    calls.clear()
    assert vaeprobe.report(model, **QUICK).runs == first.runs
    assert not calls
    assert vaeprobe.report(model, cache=False, **QUICK).runs == first.runs
    assert calls


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"use": "mu"},
        {"decode": "sample"},
        {"beam_width": 1},
        {"samples": 128},
        {"split": "valid"},
        {"set": {"pooling": "avg"}},
        {"set": {"fix_var": 1}},
    ],
    ids=str,
)
def test_settings_never_get_another_settings_results(tmp_path, trained, change):
    saved = trained.save(tmp_path)
    before = vaeprobe.report(saved, **QUICK).flat()
    after = vaeprobe.report(saved, **QUICK, **change).flat()
    assert after == pytest.approx(vaeprobe.report(saved, cache=False, **QUICK, **change).flat(), abs=1e-4)
    assert after != before


@pytest.mark.parametrize("file", ["weights", "vocabulary", "log"])
def test_changed_files_are_noticed(tmp_path, trained, file):
    saved = trained.save(tmp_path)
    before = vaeprobe.export(saved).mean
    if file == "weights":
        torch.save({key: value * 0.9 for key, value in trained.state_dict().items()}, saved)
    elif file == "vocabulary":
        (tmp_path / "words.txt").write_text("\n".join([*trained.words[:4], *trained.words[:3:-1]]))
    else:
        trained.save(tmp_path, pooling="avg")
    assert not np.allclose(vaeprobe.export(saved).mean, before)


def test_a_live_model_is_not_cached(tmp_path, trained):
    model = vaeprobe.load(trained.save(tmp_path))
    vaeprobe.memorization(model)
    assert cache.size() == (0, 0)


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "pickled"])
def test_a_damaged_entry_is_computed_again(damage):
    cache.fetch("key", lambda: {"a": np.zeros(1000)})
    (path,) = cache.folder().iterdir()
    content = path.read_bytes()
    if damage == "pickled":
        np.savez(path, a=np.array([{}], dtype=object))
    else:
        path.write_bytes(
            {"empty": b"", "cut": content[:4000], "flipped": content[:4000] + b"\1" + content[4001:]}[damage]
        )
    assert cache.fetch("key", lambda: {"a": np.ones(2)})["a"].tolist() == [1, 1]
    assert cache.fetch("key", dict)["a"].tolist() == [1, 1]


def test_another_version_of_a_library_gets_its_own_entries(monkeypatch):
    cache.fetch("key", lambda: {"a": np.zeros(1)})
    monkeypatch.setattr(cache, "distributions", lambda name: [SimpleNamespace(version="0")])
    monkeypatch.setattr(cache, "_software", cache._software.__wrapped__)
    assert cache.fetch("key", lambda: {"a": np.ones(1)})["a"] == 1


def test_writers_at_once_leave_one_whole_entry():
    with ThreadPoolExecutor(8) as pool:
        sums = list(
            pool.map(lambda _: cache.fetch("key", lambda: {"a": np.ones(200_000)})["a"].sum(), range(32))
        )
    assert set(sums) == {200_000}
    assert cache.size()[0] == 1


def test_a_folder_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VAEPROBE_CACHE", str(tmp_path / "file" / "cache"))
    assert cache.fetch("key", lambda: {"a": np.ones(1)})["a"] == 1


def test_the_command_shows_and_clears_only_our_entries(probe):
    cache.fetch("key", lambda: {"a": np.ones(250_000)})
    (cache.folder() / "mine.npz").touch()
    assert "1 entries, 2.0 MB" in probe("cache").out
    assert probe("cache", "--clear").code == 0
    assert [path.name for path in cache.folder().iterdir()] == ["mine.npz"]
