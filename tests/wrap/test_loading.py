"""`--model`: checkpoints, tokenizers and arguments as people save and type them."""

import json
from argparse import Namespace
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file, save_model

from tests.wrap import styles
from tests.wrap.styles import WORDS
from tests.wrap.test_styles import assert_matches
from vaeprobe.adapters import Source, load_checkpoint
from vaeprobe.adapters.wrapping.building import typed
from vaeprobe.adapters.wrapping.tokenizer_files import read_tokenizer
from vaeprobe.utils.errors import InputError

MODEL = """
from tests.wrap.styles import Recurrent, Sorting

class Sized(Recurrent):
    def __init__(self, vocab_size, hidden, tied=False):
        super().__init__(vocab_size, hidden)
        if tied:
            self.out.weight = self.embed.weight

class Unsized(Recurrent):
    def __init__(self, vocab_size=None):
        super().__init__(vocab_size)

class Configured(Recurrent):
    def __init__(self, args):
        super().__init__(hidden=args.hidden)

def run(model, batch):
    return model(batch.ids[:, :-1], batch.lengths - 1)
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL)
    Path("words.txt").write_text("\n".join(WORDS) + "\n")

    def call(content, kind="Sized", file="run.ckpt", tokenizer="words.txt", **options):
        if content is not None:
            torch.save(content, file)
        return load_checkpoint(
            Source(file, Path(file), options=options, model=f"model.py:{kind}", tokenizer=tokenizer)
        )

    return call


def prefixed(prefix, state):
    return {prefix + key: tensor for key, tensor in state.items()}


SAVED = {
    "plain": lambda state: (state, {"hidden": "7"}),
    "nested": lambda state: ({"epoch": 3, "model": prefixed("module._orig_mod.", state)}, {"hidden": "7"}),
    "lightning": lambda state: (
        {"state_dict": prefixed("vae.", state), "hyper_parameters": {"hidden": 7, "lr": 1}},
        {},
    ),
    "namespace": lambda state: ({"model": state, "args": Namespace(hidden=7)}, {"kind": "Configured"}),
    "namespace from --set": lambda state: (state, {"kind": "Configured", "hidden": "7"}),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_checkpoint_as_it_is_saved(load, name):
    module = styles.Recurrent(hidden=7)
    content, options = SAVED[name](module.state_dict())
    adapter = load(content, **options)
    assert_matches(adapter, module)
    assert {path.name for path in adapter.info.files} == {"run.ckpt", "model.py", "words.txt"}


def test_a_size_that_defaults_to_none_is_filled_in(load):
    assert_matches(load((module := styles.Recurrent()).state_dict(), "Unsized"), module)


def test_a_class_inside_a_package_imports_its_neighbours(load):
    Path("src/laboratory/nets").mkdir(parents=True)
    for folder in ("src/laboratory", "src/laboratory/nets"):
        Path(folder, "__init__.py").touch()
    Path("src/laboratory/sizes.py").write_text("HIDDEN = 7")
    Path("src/laboratory/nets/base.py").write_text("from tests.wrap.styles import Recurrent")
    code = "from laboratory.sizes import HIDDEN\nfrom .base import Recurrent\nbuild = lambda: Recurrent(hidden=HIDDEN)"
    Path("src/laboratory/nets/vae.py").write_text(code)
    torch.save((module := styles.Recurrent(hidden=7)).state_dict(), "run.pt")
    source = Source("run.pt", Path("run.pt"), model="src/laboratory/nets/vae.py:build", tokenizer="words.txt")
    assert_matches(adapter := load_checkpoint(source), module)
    Path("src/laboratory/sizes.py").write_text("HIDDEN = 7  # changed")
    assert load_checkpoint(source).info.fingerprint != adapter.info.fingerprint


def test_a_fork_of_a_known_family_is_not_taken_for_it(tmp_path):
    torch.save(
        {f"{name}.weight": torch.ones(2, 2) for name in ("h2mu", "z2emb", "writer")},
        path := tmp_path / "a.pt",
    )
    with pytest.raises(InputError, match=r"no known family.*--model"):
        load_checkpoint(Source("a.pt", path))


def test_safetensors_with_tied_weights(load):
    module = styles.Recurrent()
    module.out.weight = module.embed.weight
    save_model(module, "tied.safetensors")
    assert_matches(load(None, file="tied.safetensors", hidden="12", tied="true"), module)
    assert_matches(load(None, file="tied.safetensors", hidden="12"), module)  # the metadata names the twin


@pytest.mark.parametrize("option", [{"reads": "start+words"}, {"wrap.forward": "model.py:run"}])
def test_wraps_keywords_are_typed_too(load, option):
    module = styles.Sorting()
    save_file(module.state_dict(), "run.safetensors")
    assert_matches(load(None, "Sorting", "run.safetensors", **option), module)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Sized needs hidden. Add --set hidden=VALUE"),
        ({"hidden": "9"}, r"embed.weight has shape \[23, 12\], but Sized was built with \[23, 9\]"),
        ({"hiden": "12"}, "Did you mean 'hidden'"),
        ({"hidden": "12", "tied": "maybe"}, "not true or false"),
        ({"hidden": "12", "wrap.raeds": "words"}, "Did you mean 'reads'"),
        ({"hidden": "12", "wrap.encode": "run"}, "FILE.py:NAME"),
        ({"kind": "Configured"}, "add --set hidden=VALUE"),
        ({"kind": "Sised"}, "Did you mean 'Sized'"),
        ({"tokenizer": "none.json"}, "does not exist"),
        ({"tokenizer": None}, "Add --tokenizer"),
    ],
)
def test_what_does_not_fit_is_named(load, options, message):
    with pytest.raises(InputError, match=message):
        load(styles.Recurrent().state_dict(), **options)


def test_a_model_that_runs_on_the_cpu_alone_is_moved_there(load, monkeypatch):
    def to(module, device):
        module.forward = module.forward if device == "cpu" else lambda x, lengths: 1 / 0
        return module

    torch.save((module := styles.Recurrent()).state_dict(), "run.pt")
    monkeypatch.setattr(styles.Recurrent, "to", to)
    source = Source(
        "run.pt", Path("run.pt"), device="cuda", model="model.py:Recurrent", tokenizer="words.txt"
    )
    assert_matches(adapter := load_checkpoint(source), module)
    assert "It runs on the CPU" in adapter.info.warnings[-1]


def test_an_empty_vocabulary_is_named(load):
    Path("words.txt").write_text("\n")
    with pytest.raises(InputError, match=r"words\.txt is empty"):
        load(styles.Recurrent().state_dict(), hidden="12")


def test_a_key_that_the_class_lacks_is_refused(load):
    with pytest.raises(InputError, match="does not have: gate"):
        load(styles.Recurrent().state_dict() | {"gate": torch.ones(1)}, hidden="12")


@pytest.mark.parametrize(
    ("text", "default", "value"),
    [
        ("1000", None, 1000),
        ("1e-3", None, 0.001),
        ("first", None, "first"),
        ("12", "cls", "12"),
        ("1", 0.5, 1.0),
        ("0.5", 0, 0.5),
        ("False", True, False),
        ("0", True, False),
        ("none", 3, None),
        ("[3, 4]", None, [3, 4]),
    ],
)
def test_a_value_is_typed_by_its_default_or_its_spelling(text, default, value):
    assert (found := typed("name", text, default)) == value and type(found) is type(value)


IDS = {word: at for at, word in enumerate(WORDS)}
FILES = {
    "list.JSON": json.dumps(WORDS),
    "map.json": json.dumps(dict(sorted(IDS.items()))),
    "both.json": json.dumps({"w2i": IDS, "i2w": dict(enumerate(WORDS))}),
    "inverse.json": json.dumps(dict(enumerate(WORDS))),
    "windows.txt": "\ufeff" + "\r\n".join(WORDS) + "\r\n  \r\n",
    "counts.txt": "".join(f"{word}\t{99 - at}\n" for at, word in enumerate(WORDS)),
    "ids.txt": "".join(f"{word} {at}\n" for word, at in sorted(IDS.items())),
}


@pytest.mark.parametrize("name", FILES)
def test_a_vocabulary_as_it_is_saved(tmp_path, name):
    (path := tmp_path / name).write_bytes(FILES[name].encode())
    assert read_tokenizer(str(path), Source("", path))[0] in (WORDS, IDS)
