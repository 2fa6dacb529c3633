"""Bad arguments are refused in our own words, before any model is at work."""

import inspect
import pickle
from pathlib import Path

import pytest

import vaeprobe

MODEL = "ref:AE"
FUNCTIONS = {
    prefix + name: found
    for prefix, module in (("", vaeprobe), ("explore.", vaeprobe.explore))
    for name in module.__all__
    if inspect.isfunction(found := getattr(module, name))
}
GOOD = {
    **dict.fromkeys(("checkpoints", "checkpoint", "model"), MODEL),
    **dict.fromkeys(("data", "source"), "rows.txt"),
    **{"path": "report.json", "preset": "AE", "out": "model.pt", "grid": "grid.toml"},
}


@pytest.fixture(autouse=True)
def no_model_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    Path("rows.txt").write_text("so we loved the film\nnow the van was bad\n")
    for work in ("vaeprobe.checks.preflight", "vaeprobe.training.run.train"):
        monkeypatch.setattr(work, lambda *given, **named: pytest.fail("a model was put to work"))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_refuses_wrong_types_and_unknown_keywords(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    own = [each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    good = {key: GOOD[key] for key in own if key in GOOD}
    for wrong in [*({key: object()} for key in own), {"limt": 5}, {"limt": None}]:
        with pytest.raises(vaeprobe.InputError):
            FUNCTIONS[name](**good | wrong)


@pytest.mark.parametrize(
    "path", ["a\0b", "n" * 300, "rows.txt/x", "missing.json"], ids=lambda path: ascii(path[:12])
)
@pytest.mark.parametrize("name", ["load", "report", "run_gate", "read_corpus", "read_report", "run_sweep"])
def test_bad_paths(name, path):
    with pytest.raises(vaeprobe.InputError):
        FUNCTIONS[name](path)


@pytest.mark.parametrize(
    "settings",
    [
        {"data": [3]},
        {"data": [{"text": "a film", "label": 1}]},
        {"data": [("a film", 1, "one reference")]},
        {"baseline": 3},
        {"device": "cuda:first"},
    ],
    ids=str,
)
def test_bad_settings(settings):
    with pytest.raises(vaeprobe.InputError, match=r"cannot be|neither"):
        vaeprobe.report(MODEL, **settings)


def test_a_missing_argument_is_named():
    with pytest.raises(vaeprobe.InputError, match="'out'"):
        vaeprobe.train("AE")


def test_the_functions_can_be_sent_to_another_process():
    assert all(pickle.loads(pickle.dumps(function)) is function for function in FUNCTIONS.values())


@pytest.mark.parametrize(
    "arguments",
    [
        ["likelihood", MODEL, "missing.pt"],
        ["saliency", MODEL, "missing.pt"],
        ["compare", MODEL, "missing.pt"],
        ["gate", "missing.pt", "--against", MODEL],
        ["gate", MODEL, "--against", "missing.pt"],
        ["position", MODEL, "--baseline", "missing.pt"],
        ["report", MODEL, "--data", "missing.txt"],
        ["train", "AE", "--like", "absent.pt", "--out", "rows.txt/missing.pt"],
    ],
    ids=" ".join,
)
def test_what_is_missing_is_found_before_any_model_is_read(probe, monkeypatch, arguments):
    monkeypatch.setattr(
        "vaeprobe.adapters.families.native.load", lambda source: pytest.fail("a model was read")
    )
    probe(*arguments).refused("missing")


@pytest.mark.parametrize("option", ["--classifier", "--train"])
def test_what_only_a_late_probe_reads_is_tried_first(probe, option):
    probe("report", MODEL, option, "./missing").refused("missing")
