import json
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import vaeprobe
from tests.support.lineage import SPECIALS, WORDS, Original, save_language_model

PROBES = [
    "report",
    "budget",
    "memorization",
    "position",
    "ssl",
    "pooling",
    "agreement",
    "likelihood",
    "dataset",
    "samples",
]


@pytest.fixture
def saved(tmp_path, trained):
    return trained.save(tmp_path)


@pytest.mark.parametrize("name", PROBES)
@pytest.mark.parametrize("copies", [1, 2])
def test_every_probe_draws_within_80_columns_and_writes_strict_json(probe, saved, tmp_path, name, copies):
    quick = ["--per-class", "5,all"] * (name in ("report", "ssl"))
    outcome = probe(name, *[saved] * copies, "--limit", 60, "--json", tmp_path / "out.json", *quick)
    assert outcome.code == 0, outcome.err
    assert max(map(len, outcome.out.splitlines())) <= 80 and "\x1b" not in outcome.out
    assert "not of training seeds" in outcome.out
    report = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    assert report["format_version"] == 1 and len(report["runs"]) == copies
    run = report["runs"][0]
    assert len(run["checkpoint"]["sha256"]) == 64
    assert run["metrics"] and all(
        metric.keys() == {"value", "low", "high", "n"} for metric in run["metrics"].values()
    )
    for metric, stored in run["per_document"].items():
        assert np.mean(stored["values"]) == pytest.approx(run["metrics"][metric]["value"], abs=1e-3)
        assert len(run["row_hashes"][stored["rows"]]) == len(stored["values"])


def test_results_depend_on_neither_row_order_nor_batch_size(saved, tmp_path):
    def numbers(model):
        return vaeprobe.report(model, limit=80, per_class="5,all", decode="sample", cache=False).flat()

    expected = numbers(saved)
    for path in (tmp_path / "corpus").iterdir():
        lines = path.read_text().splitlines()
        path.write_text("\n".join(random.Random(0).sample(lines, len(lines))))
    model = vaeprobe.load(saved)
    model.info = replace(model.info, batch_tokens=700)
    assert numbers(model) == pytest.approx(expected, abs=1e-4)


def test_limit_picks_the_same_rows_for_any_seed(saved):
    runs = [vaeprobe.memorization(saved, limit=30, seed=seed).runs[0] for seed in (0, 1)]
    assert runs[0].row_hashes == runs[1].row_hashes
    assert len(runs[0].per_document["memorization.first_word"].values) == 30


class TestDefaults:
    def test_the_only_checkpoint_here_with_its_recorded_data(self, probe, saved, monkeypatch):
        monkeypatch.chdir(saved.parent)
        report = probe("ssl", "--use", "z", "--json", "-").json
        assert "the only one" in report["notes"][0]
        assert any("as the checkpoint records" in note for note in report["runs"][0]["notes"])
        assert report["runs"][0]["metrics"]["ssl.z.f1_50"]["value"] > 0.7

    @pytest.mark.parametrize(("file", "table"), [("probe.toml", ""), ("pyproject.toml", "[tool.probe]\n")])
    def test_the_config_then_the_command_line(self, probe, saved, tmp_path, monkeypatch, file, table):
        (tmp_path / file).write_text(
            f'{table}checkpoint = "runs/one"\nsplit = "valid"\nlimit = 40\nper_class = [5]\n'
        )
        monkeypatch.chdir(tmp_path)
        run = probe("ssl", "--use", "z", "--json", "-").json["runs"][0]
        assert (run["data"]["split"], len(run["per_document"]["ssl.z.f1_5"]["values"])) == ("valid", 40)
        run = probe("ssl", "--full", "--json", "-").json["runs"][0]
        assert len(run["per_document"]["ssl.z.f1_5"]["values"]) == 100

    def test_paths_in_a_config_are_relative_to_it(self, probe, saved, tmp_path):
        (tmp_path / "my.toml").write_text('checkpoint = "runs/one/model.pt"\ndata = "corpus/valid.tsv"\n')
        assert (
            probe("memorization", "--config", tmp_path / "my.toml", "--json", "-").json["runs"][0]["data"][
                "rows"
            ]
            == 100
        )

    @pytest.mark.parametrize(
        ("content", "phrase"),
        [
            ("limt = 3", "Did you mean 'limit'"),
            ("limit = 'all'", "whole number"),
            ("data = ", "not valid TOML"),
        ],
    )
    def test_a_bad_config(self, probe, tmp_path, monkeypatch, content, phrase):
        (tmp_path / "probe.toml").write_text(content)
        monkeypatch.chdir(tmp_path)
        probe("memorization").refused("probe.toml", phrase)

    def test_nothing_to_pick_shows_the_line_to_type(self, probe, trained, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        probe("ssl").refused("Type: probe ssl path/to/model.pt")
        probe("dataset").refused("Type: probe dataset --data")
        probe("ssl", trained.save(tmp_path, test_data="gone/test.tsv")).refused("--data FOLDER_OR_FILE")


class TestPosition:
    def test_against_a_language_model(self, probe, saved, tmp_path, trained):
        baseline, losses = save_language_model(tmp_path)
        run = probe(
            "position", saved, "--baseline", baseline, "--length", 3, "--use", "mu", "--json", "-"
        ).json["runs"][0]
        texts = [line.split("\t")[1] for line in (tmp_path / "corpus/test.tsv").read_text().splitlines()]
        documents = [trained.ids(text) for text in texts if len(text.split()) == 3]
        without = np.mean([losses(ids).tolist() for ids in documents], 0)
        given = np.mean([trained.losses(ids, trained.posterior(ids)[0]).tolist() for ids in documents], 0)
        assert run["series"]["position.gain"] == pytest.approx(without - given, abs=1e-4)
        assert run["series"]["position.relative_improvement"] == pytest.approx(1 - given / without, abs=1e-4)

    def test_a_baseline_with_another_vocabulary_or_a_latent(self, probe, saved, tmp_path):
        baseline, _ = save_language_model(tmp_path, [*SPECIALS, *WORDS[::-1]])
        probe("position", saved, "--baseline", baseline).refused("another vocabulary")
        probe("position", saved, "--baseline", saved).refused("not a language model")

    def test_a_plain_autoencoder_names_the_baseline(self, probe, trained, tmp_path):
        outcome = probe("position", trained.save(tmp_path, kl_start=0.0, warm_up=0))
        assert outcome.code == 0 and "Nats saved on a document" in outcome.out
        assert "a fitted baseline" in " ".join(outcome.out.split())

    def test_a_length_that_no_row_has(self, probe, saved):
        probe("position", saved, "--length", 99).refused("99 words", "--length")

    def test_seeds_give_a_range(self, probe, trained, tmp_path):
        paths = [trained.save(tmp_path / "a", seed=1), Original(pooling="max").save(tmp_path / "b", seed=2)]
        report = probe("position", *paths, "--json", "-").json
        ranges = report["groups"][0]["variants"][0]["series"]["position.gain"]
        assert [ranges["max"][0], ranges["min"][0]] == [
            run["series"]["position.gain"][0] for run in report["runs"]
        ]
        assert "lowest and highest of 2 seeds" in " ".join(probe("position", *paths).out.split())
        assert "seeds\n" not in probe("position", *paths, "--group", "good", "--group", "bad").out


def test_export_keeps_the_input_order(probe, saved, tmp_path, trained):
    texts = ["w5 w6 w7", "w1", "w5 w6 w7", "w2 w3"]
    (tmp_path / "rows.tsv").write_text(
        "".join(f"{label}\t{text}\n" for label, text in zip("abba", texts, strict=True))
    )
    for name in ("rows.jsonl", "rows.npz"):
        options = (
            "--data",
            tmp_path / "rows.tsv",
            "--use",
            "mu",
            "--decode",
            "greedy",
            "--out",
            tmp_path / name,
        )
        assert probe("export", saved, *options).code == 0
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()]
    arrays = np.load(tmp_path / "rows.npz")
    assert [(row["text"], row["label"]) for row in rows] == list(zip(texts, "abba", strict=True))
    for index, row in enumerate(rows):
        assert list(row) == ["text", "label", "mean", "logvar", "token_nll", "reconstruction"]
        ids = trained.ids(row["text"])
        assert row["token_nll"] == pytest.approx(
            trained.losses(ids, trained.posterior(ids)[0]).tolist(), abs=1e-4
        )
        assert arrays["mean"][index].tolist() == row["mean"]
        assert (
            arrays["token_nll"][slice(*arrays["token_offsets"][index : index + 2])].tolist()
            == row["token_nll"]
        )


def test_an_exported_sample_is_the_one_behind_the_losses(saved, trained):
    rows = vaeprobe.export(saved, data=["w1 w2 w3"])
    expected = trained.losses(trained.ids("w1 w2 w3"), torch.tensor(rows.z[0])).tolist()
    assert rows.token_nll[0] == pytest.approx(expected, abs=1e-4)
    assert not np.allclose(rows.z, rows.mean)


def test_a_probe_that_cannot_run_is_an_error_by_name_and_skipped_in_a_report(probe, tmp_path):
    saved = Original(dec_type="unigram").save(tmp_path)
    probe("memorization", saved).refused("unigram decoder")
    probe("pooling", saved).refused("does not max-pool")
    run = probe("report", saved, "--limit", 60, "--per-class", 5, "--json", "-").json["runs"][0]
    assert {"memorization", "agreement", "samples", "pooling"} <= run["skipped"].keys()


def test_an_empty_split(probe, saved, tmp_path):
    (tmp_path / "corpus/test.tsv").write_text("\n")
    probe("report", saved).refused("test.tsv")


def test_an_output_never_replaces_an_input(probe, saved, tmp_path):
    for path in (saved, saved.with_name("log.txt"), tmp_path / "corpus/test.tsv", tmp_path / "words.txt"):
        before = path.read_bytes()
        probe("memorization", saved, "--json", path).refused("also an input")
        assert path.read_bytes() == before
    probe("memorization", saved, "--json", saved / "out.json").refused("not a writable folder")


def test_users_text_stays_text(probe, saved):
    outcome = probe("samples", saved, "--text", "[bold]w1[/bold] :smile: \x1b[2J w2")
    assert "[bold]w1[/bold] :smile: \\x1b[2J w2" in outcome.out


@pytest.mark.parametrize(
    "options",
    [
        ("--limit", 0),
        ("--use", "both"),
        ("--decode", "beem"),
        ("--limit", 3, "--full"),
        ("--device", "cuda:99"),
    ],
    ids=str,
)
def test_bad_options(probe, saved, options):
    probe("memorization", saved, *options).refused("--")


def test_an_internal_error_exits_3_without_a_traceback(probe, saved, monkeypatch):
    monkeypatch.setattr("vaeprobe.probe.memorization.measure.measure", lambda study: 1 / 0)
    outcome = probe("memorization", saved)
    assert outcome.code == 3 and "ZeroDivisionError" in outcome.err and "Traceback" not in outcome.err


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["--version"], ["report", "--help"], ["report", "x.pt", "--limit", "0"]],
    ids=str,
)
def test_help_and_usage_errors_import_nothing_heavy(arguments):
    script = f"import sys; from vaeprobe.cli import run; run({arguments})"
    script += "; print({'torch', 'sklearn'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.endswith(
        "set()\n"
    )


def test_every_public_name_exists():
    assert all(getattr(vaeprobe, name) for name in vaeprobe.__all__)
