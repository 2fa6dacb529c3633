"""Every probe, family and trainer under a GPU's rules, with the numbers of the CPU."""

import numpy as np
import pytest
import torch

import vaeprobe
from tests.adapters import autoencoders, builders, test_langvae, test_optimus, tiny_transformers as tiny
from tests.devices.pretend import pretend
from tests.integrations import model as live, test_lightning as lightning, test_trainer as hugging_face
from tests.probes import test_posteriors as posteriors
from tests.training import toy
from tests.wrap import styles
from tests.wrap.test_styles import STYLES, TEXTS as STYLE_TEXTS
from vaeprobe.api.catalogue import installed
from vaeprobe.api.job import plan
from vaeprobe.api.runner import run
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.corpus.generated_paraphrases import generated_paraphrases
from vaeprobe.integrations.prober import Prober
from vaeprobe.reference_models.paraphrase.presets import PRESETS as PARAPHRASERS
from vaeprobe.reference_models.presets import PRESETS
from vaeprobe.training.run import train

pytestmark = pytest.mark.slow

REVIEWS = generated_corpus(train=200, valid=0, test=60)
PAIRS = generated_paraphrases(train=30, valid=8, test=8)
MODEL = "ref:LSTM-max-LSTM-PreAE"
REQUESTS = [(probe.name, tool) for probe in installed() for tool in probe.tools or [None]]
SENTENCES = {"interpolate": 2, "arithmetic": 3, "traverse": 1, "neighbours": 1}
FAMILIES = {
    **autoencoders.BUILDERS,
    "he": lambda root: builders.he(root, pooling="last"),
    "shen": builders.shen,
    "sentence-vae": builders.sentence_vae,
    "optimus": test_optimus.Run,
    "langvae": lambda root: test_langvae.save(root, tiny.gpt2(), 2, 8),
    "seq2seq": lambda root: tiny.saved(root, tiny.t5(), tiny.t5_tokenizer()),
}


def test_the_pretence_enforces_the_rules():
    with pretend() as device:
        there = torch.ones(2, device="cuda")
        assert (there.device.type, there.cpu().device.type) == ("cuda", "cpu")
        for fault in (there.numpy, lambda: there + torch.ones(2), lambda: torch.ones(2)[there.long()]):
            with pytest.raises((RuntimeError, TypeError)):
                fault()
        torch.nn.LSTM(2, 2).to("cuda")(there[None])
        assert device.inexact == {"tf32"}
    with pretend("mps"), pytest.raises(TypeError):
        torch.ones(2, device="mps").double()


@pytest.mark.parametrize("kind", ["cuda", "mps"])
@pytest.mark.parametrize(("name", "tool"), REQUESTS)
def test_a_probe(tmp_path, name, tool, kind):
    model, data = ("ref:LBOW-Gumbel", PAIRS) if name == "paraphrase" else (MODEL, REVIEWS)
    if name == "locality":  # it needs slots
        FAMILIES["calm"](tmp_path)
        model, data = str(tmp_path), vaeprobe.Corpus.of(test=builders.TEXTS)
    limit = 24 if name == "pooling" or tool == "prior" else 12
    settings = {"data": data, "limit": limit, "samples": 8, "per_class": "5", "cache": False, "tool": tool}
    settings["text"] = [row.text for row in data["test"].rows[: SENTENCES.get(tool, 0)]]

    def measured(device):
        return run(plan(name, model, settings | {"device": device}), [name], strict=False).runs[0]

    here = measured("cpu")
    with pretend(kind) as device:
        there = measured(kind)
    assert there.skipped == here.skipped and (device.operations or name == "dataset")
    assert name not in here.skipped and (here.metrics or here.details), here.skipped
    assert there.metrics.keys() == here.metrics.keys()
    for metric in here.metrics:
        assert there.value(metric) == pytest.approx(here.value(metric), abs=2e-3, rel=1e-3)


@pytest.mark.parametrize("kind", ["cuda", "mps"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family(tmp_path, family, kind):
    FAMILIES[family](tmp_path)
    tmp_path = tmp_path / "run" if family == "langvae" else tmp_path
    settings = {"data": builders.TEXTS, "use": "mu", "cache": False}
    here = vaeprobe.export(tmp_path, device="cpu", **settings)
    with pretend(kind) as device:
        there = vaeprobe.export(tmp_path, device=kind, **settings)
        names = ["samples", "saliency", "robustness", "locality", "pooling"]
        run(
            plan("report", str(tmp_path), settings | {"device": kind, "limit": 2, "beam_width": 2}),
            names,
            strict=False,
        )
    np.testing.assert_allclose(np.concatenate(there.token_nll), np.concatenate(here.token_nll), atol=1e-3)
    assert device.operations and not device.inexact
    assert torch.backends.cudnn.allow_tf32  # as it was


def wide_density(z):
    return torch.distributions.Normal(0, 2).log_prob(z).sum(-1)


@pytest.mark.parametrize("device_kind", ["cuda", "mps"])
@pytest.mark.parametrize("prior", [vaeprobe.Prior(), vaeprobe.Prior(log_density=wide_density)])
@pytest.mark.parametrize("build", [posteriors.Copier, posteriors.FirstWord])
@pytest.mark.parametrize("kind", ["gaussian", "sphere", "codebook"])
def test_a_kind_of_posterior(kind, build, prior, device_kind):
    def measured(device):
        model = build(kind)
        model.info = vaeprobe.ModelInfo(device=device, prior=prior)
        settings = posteriors.LIGHT | {"limit": 20}
        probes = vaeprobe.likelihood, vaeprobe.budget
        return [posteriors.metrics(probe(model, **settings)) for probe in probes]

    here = measured("cpu")
    with pretend(device_kind):
        there = measured(device_kind)
    assert all(here) and there == [pytest.approx(each, abs=1e-6) for each in here]


class MasksByLength(styles.Recurrent):
    def summary(self, x, lengths=None):
        real = torch.arange(x.shape[1], device=x.device) < lengths[:, None]
        return (self.embed(x) * real[..., None]).sum(1)


# The other styles make tensors on the CPU themselves.
WRAPPED = (
    "Recurrent QuietInEvaluation Softplus TimeFirst Samples Layers Listed Lightning TupleBatch MaxPooled"
)
WRAPPED += " Convolutional Transformer MaskHides Attending FixedWidth Deterministic"


@pytest.mark.parametrize("style", [*(getattr(styles, name) for name in WRAPPED.split()), MasksByLength])
def test_a_wrapped_model(style):
    module, settings, keywords = style(), {"data": STYLE_TEXTS, "use": "mu"}, STYLES.get(style.__name__, {})
    here = vaeprobe.export(vaeprobe.wrap(module, styles.WORDS, **keywords), **settings)
    with pretend() as device:
        there = vaeprobe.export(vaeprobe.wrap(module.to("cuda"), styles.WORDS, **keywords), **settings)
    np.testing.assert_allclose(np.concatenate(there.token_nll), np.concatenate(here.token_nll), atol=1e-4)
    assert device.operations and not device.inexact


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_what_the_callbacks_do(kind):
    module = live.Vae()
    expected = live.rate_of(module.state_dict())
    with pretend(kind) as device:
        prober = Prober(live.TEXTS, live.WORDS, **live.QUICK)
        prober.probe(module.to(kind), 1)
    assert prober.metrics[live.RATE] == pytest.approx(expected, rel=1e-4) and device.operations


MAY_WAIT = {
    *("Loop.__init__", "Ragged.__init__", "VaeTask.examples"),  # before the first step
    "Examples.batches",  # once an epoch
    *("Loop._read", "_add_up"),  # to read the losses
    "Phase._file",
}


@pytest.mark.parametrize("preset", [*PRESETS, *PARAPHRASERS])
def test_training_waits_only_to_read_its_losses_and_keeps_cudnn_out_of_float16(tmp_path, preset):
    options, data = toy.options(preset, bf16=True), PAIRS if preset in PARAPHRASERS else toy.CORPUS
    with pretend() as device:
        assert train(options, data, tmp_path / "model.pt", device="cuda").finished
    assert device.operations and "float16" not in device.inexact
    assert {name.partition(".<locals>")[0] for name in device.waits} <= MAY_WAIT


@pytest.mark.filterwarnings("ignore:::lightning")
def test_the_lightning_callback():
    module = lightning.module_of(lightning.lightning.pytorch)
    module.transfer_batch_to_device = lambda batch, *_: batch.to("cuda")
    module.on_fit_start = lambda: module.to("cuda")
    with pretend() as device:
        callback = lightning.ProbeCallback(live.TEXTS, live.WORDS, **live.QUICK)
        trainer, _ = lightning.fit([callback], module=module, max_epochs=1)
    assert "ForwardRecorder._embed" in device.waits  # only the probes record so, and only on a device
    assert trainer.callback_metrics[live.RATE] == pytest.approx(live.rate_of(module.state_dict()), rel=1e-4)


def test_the_trainers_callback(tmp_path):
    trainer = hugging_face.trainer_of(tmp_path, logger := hugging_face.Logger(), num_train_epochs=1)
    hugging_face.ProbeCallback(live.TEXTS, live.WORDS, **live.QUICK).attach(trainer)
    trainer._prepare_inputs = lambda batch: {name: ids.to("cuda") for name, ids in batch.items()}
    with pretend() as device:
        mover = hugging_face.TrainerCallback()
        mover.on_train_begin = lambda *_, model, **__: model.to("cuda") and None
        trainer.add_callback(mover)
        trainer.compute_loss = lambda model, batch, **_: model(**batch)["loss"].cpu()
        trainer.train()
    assert "ForwardRecorder._embed" in device.waits
    expected = live.rate_of(trainer.model.state_dict())
    assert logger.lines[4][f"eval_{live.RATE}"] == pytest.approx(expected, rel=1e-4)
