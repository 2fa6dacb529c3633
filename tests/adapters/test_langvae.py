import json
from contextlib import nullcontext

import pytest
import torch
from tokenizers import Tokenizer, models
from torch import nn
from transformers import DynamicCache

from tests.adapters import tiny_transformers as tiny
from tests.adapters.builders import TEXTS, assert_same, load, nll, outputs
from vaeprobe import check_adapter
from vaeprobe.corpus import Corpus
from vaeprobe.protocols.shortcuts import shortcuts_of
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.progress import shown_by

MAX_LEN = 6


def save(root, decoder, heads, head_size, adds_bos=False, preset=None, extra_width=0):
    tiny.saved(root / "bases" / "bert", tiny.bert(), tiny.bert_tokenizer())
    tiny.saved(root / "bases" / "lm", decoder, tiny.gpt2_tokenizer(adds_bos))
    head = nn.ModuleDict({"linear": nn.Linear(tiny.WIDTH + extra_width, 6, bias=False)})
    slots = nn.ModuleList(nn.Linear(3, 2 * heads * (MAX_LEN + 1) * head_size) for _ in range(2))
    folder = root / "run" / "final_model"
    folder.mkdir(parents=True)
    torch.save(head.state_dict(), folder / "encoder.pt")
    torch.save(nn.ModuleDict({"context_hidden": slots}).state_dict(), folder / "decoder.pt")
    (folder / "encoder_cfg.json").write_text(
        json.dumps({"model_path": "bases/bert", "automodel_preset": preset})
    )
    (folder / "decoder_cfg.json").write_text(json.dumps({"model_path": "bases/lm", "max_len": MAX_LEN}))
    return folder, head.linear, slots


def greedy_logits(decoder, slots, heads, z):
    """The whole prefix in one pass under an explicit mask, with no cache carried between steps."""
    path = [decoder.config.bos_token_id]
    for steps in range(1, MAX_LEN + 1):
        cache = DynamicCache()
        for index, layer in enumerate(slots):
            cache.update(*layer(z).view(2, 1, heads, MAX_LEN + 1, -1), index)
        seen = torch.zeros(steps, MAX_LEN + 1 + steps, dtype=torch.bool)
        for t in range(steps):
            seen[t, min(t, 1) : t + 1] = True
            seen[t, MAX_LEN + 1 + max(t - 1, 0) : MAX_LEN + 2 + t] = True
        inputs = {"attention_mask": seen[None, None], "position_ids": torch.arange(1, steps + 1)[None]}
        logits = decoder(torch.tensor([path]), past_key_values=cache, **inputs).logits[0]
        path.append(int(logits[-1].argmax()))
    return logits


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("build", "head_size", "adds_bos"), [(tiny.gpt2, 8, False), (tiny.llama, 4, True)])
def test_scores_follow_the_greedy_path(tmp_path, build, head_size, adds_bos):
    decoder, tokenizer = build(), tiny.gpt2_tokenizer()
    folder, head, slots = save(
        tmp_path, decoder, 2, head_size, adds_bos, {"pooling_method": "cls", "normalize": True}
    )
    model = load(folder.parent)
    assert not model.info.teacher_forced and "not teacher-forced" in model.info.warnings[0]
    for text, (mean, logvar, losses) in zip(TEXTS, outputs(model), strict=True):
        ids = tokenizer(f" {text}").input_ids[: MAX_LEN - adds_bos]
        state = tiny.bert()(**tiny.bert_tokenizer()(tokenizer.decode(ids), return_tensors="pt"))[0][0, 0]
        assert_same(torch.cat([mean, logvar]), head(state / state.norm()))
        logits = greedy_logits(decoder, slots, 2, mean)[int(adds_bos) :]
        assert_same(losses, nll(logits[: len(ids)], ids))
        assert model.greedy_ids(mean[None])[0].tolist() == logits.argmax(1).tolist()
    assert check_adapter(model, TEXTS)["causal"].status == "passed"


def test_the_decoder_is_loaded_late_and_announced(tmp_path):
    folder, stages = save(tmp_path, tiny.gpt2(), 2, 8)[0], []

    def record(description, total):
        stages.append(description)
        return nullcontext(lambda done: None)

    with shown_by(record):
        model = load(folder, options={"encoder_only": "true"}, corpus=Corpus.of(test=TEXTS))
        check_adapter(model, TEXTS)
        assert f"Loading {tmp_path / 'bases' / 'lm'}" not in stages
        load(folder).generate(torch.zeros(1, 3), ["a"])
        assert stages[-1] == f"Loading {tmp_path / 'bases' / 'lm'}"


def test_the_base_model_is_part_of_the_fingerprint(tmp_path):
    folder = save(tmp_path, tiny.gpt2(), 2, 8)[0]
    before, changed = load(folder).info, tiny.gpt2()
    changed.transformer.ln_f.bias.data += 1
    tiny.saved(tmp_path / "bases" / "lm", changed)
    after = load(folder).info
    assert before.sha256 == after.sha256 and before.fingerprint != after.fingerprint
    assert str(tmp_path / "bases" / "lm") in after.notes[0]


def test_what_cannot_be_read_is_named(tmp_path):
    folder = save(tmp_path, tiny.gpt2(), 2, 8, extra_width=4)[0]
    with pytest.raises(InputError, match="annotated"):
        load(folder)
    (folder / "decoder.pt").unlink()
    with pytest.raises(InputError, match=r"lacks decoder\.pt"):
        load(folder)
    (folder / "encoder.pkl").touch()
    with pytest.raises(InputError, match="pickled code"):
        load(folder)


@pytest.mark.parametrize("preset", [-1, {"normalize": "false"}, {"pooling_method": ["mean"]}, {"layer": 3}])
def test_a_preset_that_langvae_never_writes(tmp_path, preset):
    folder = save(tmp_path, tiny.gpt2(), 2, 8)[0]
    tiny.amend(folder / "encoder_cfg.json", automodel_preset=preset)
    with pytest.raises(InputError, match="does not write"):
        load(folder)


def test_a_setting_of_a_fork_is_not_ignored(tmp_path):
    folder = save(tmp_path, tiny.gpt2(), 2, 8)[0]
    tiny.amend(folder / "decoder_cfg.json", teacher_forcing=True)
    with pytest.raises(InputError, match=r"does not write \(teacher_forcing\)"):
        load(folder)


def test_a_run_without_a_kl_term(tmp_path):
    folder = save(tmp_path, tiny.gpt2(), 2, 8)[0]
    for beta in (0.0, 1.0):
        (folder / "training_config.json").write_text(json.dumps({"start_beta": 0.0, "max_beta": beta}))
        assert load(folder).info.regularised == bool(beta)


def test_a_qwen_decoder_gets_no_added_spaces(tmp_path):
    folder = save(tmp_path, tiny.qwen(), 2, 4)[0]
    tiny.saved(tmp_path / "bases" / "lm", tiny.qwen_tokenizer())
    tiny.amend(tmp_path / "bases" / "lm" / "config.json", bos_token_id=7)
    model, own = load(folder), Tokenizer.from_file(str(tmp_path / "bases" / "lm" / "tokenizer.json"))
    assert model.token_space.start_id == 7
    for text in ("a's,19.", *TEXTS):
        assert model.tokenize(text).ids == own.encode(text).ids[:MAX_LEN]
    assert model.tokenizer.decode(model.tokenize("a's,19").ids) == "a's,19"


@pytest.mark.parametrize(("legacy", "after_special"), [(True, ["▁", "a"]), (False, ["a"])])
def test_a_sentencepiece_decoder_always_gets_the_prefix(tmp_path, legacy, after_special):
    folder = save(tmp_path, tiny.llama(), 2, 4)[0]
    vocab = {piece: index for index, piece in enumerate(["<unk>", "<s>", "</s>", "▁", "a"])}
    base = tiny.saved(
        tmp_path / "bases" / "lm", tiny.in_pieces("LlamaTokenizer", models.BPE(vocab, []), "never")
    )
    tiny.amend(base / "tokenizer_config.json", legacy=legacy)
    tokenizer = load(folder).tokenizer
    assert tokenizer.tokenize("a</s>a") == ["▁", "a", "</s>", *after_special]
    assert tokenizer.decode([3, 4, 3, 4]) == "a a"


@pytest.mark.parametrize("trusted", [False, True])
def test_an_encoder_with_its_own_code_runs_on_the_stock_class(tmp_path, trusted):
    folder, head, _ = save(tmp_path, tiny.gpt2(), 2, 8, preset={"cls": "AutoModel"})
    encoder, tokenizer = tiny.qwen(), tiny.qwen_tokenizer()
    base = tiny.saved(tmp_path / "bases" / "stella", encoder, tokenizer)
    (base / "own.py").write_text("raise RuntimeError('its own code ran')")
    tiny.amend(base / "config.json", auto_map={"AutoModel": "own.Model"}, is_causal=False)
    tiny.amend(base / "tokenizer_config.json", auto_map={"AutoTokenizer": [None, "own.Tokenizer"]})
    model = load(folder, options={"encoder_model": str(base)}, trust_remote_code=trusted)
    states = encoder.model(tokenizer(" a red mat", return_tensors="pt").input_ids).last_hidden_state[0]
    assert_same(model.encode(["a red mat", TEXTS[0]]).mean[0], head(states.mean(0))[:3])
    assert "stock classes" in model.info.notes[-1]

    tiny.amend(base / "config.json", model_type="only-its-own")
    with pytest.raises(InputError, match="--trust-remote-code"):
        load(folder, options={"encoder_model": str(base)})


def test_a_hub_name(tmp_path, monkeypatch):
    from huggingface_hub import errors

    folder = save(tmp_path, tiny.gpt2(), 2, 8)[0]

    class NoSuchFile(errors.EntryNotFoundError):
        def __init__(self):
            pass

    def fetch(repository, filename, revision=None):
        if repository != "someone/tiny-langvae":
            raise ConnectionError
        if not (folder / filename).exists():
            raise NoSuchFile
        return folder / filename

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fetch)
    assert_same(outputs(load("someone/tiny-langvae")), outputs(load(folder)))
    with pytest.raises(InputError, match="not a local path, and cannot be fetched"):
        load("someone/else")


def test_the_tokenizers_shortcuts_agree_with_it_and_a_subclass_that_changes_it_gets_none(tmp_path):
    model = load(save(tmp_path, tiny.gpt2(), 2, 8)[0])
    texts = ["  The cat ", "a dog sat on the mat " * 9, "É"]
    shortcuts, tokens = shortcuts_of(model), list(map(model.tokenize, texts))
    assert shortcuts.token_ids(texts) == [list(each.ids) for each in tokens] and tokens[1].truncated
    assert list(map(shortcuts.words, texts)) == [each.words for each in tokens]
    model.__class__ = type("Own", (type(model),), {"tokenize": lambda self, text: tokens[0]})
    assert shortcuts_of(model) is None
