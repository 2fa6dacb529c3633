import csv
import importlib
import math
import sys
from datetime import timedelta
from pathlib import Path

import lightning.pytorch
import pytest
import pytorch_lightning
import torch
from torch.utils.data import DataLoader

from tests.integrations.model import (
    IDS,
    QUICK,
    RATE,
    TEXTS,
    WORDS,
    Vae,
    counting,
    random_states,
    rate_of,
    seed_all,
)
from vaeprobe import InputError, ProbeError
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.integrations.lightning import ProbeCallback
from vaeprobe.planted import planted

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:::lightning", "ignore:::pytorch_lightning"),
]
STEPS = 4  # an epoch


def module_of(package):
    class Lit(Vae, package.LightningModule):
        def training_step(self, batch, index):
            self.modes = [part.training for part in self.modules()]
            return self(batch)["loss"]

        def forward(self, input_ids):
            self.from_z(
                input_ids.new_zeros(3, dtype=self.dtype)
            )  # Lightning keeps that type apart from the weights
            return super().forward(input_ids)

        def validation_step(self, batch, index):
            self.log("val.loss", self(batch)["loss"])

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.01)

    return Lit()


def fit(callbacks, package=lightning.pytorch, module=None, **options):
    module = module or module_of(package)
    seed_all()
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saves = any(isinstance(each, package.callbacks.ModelCheckpoint) for each in callbacks)
    options = {"max_epochs": 2, "accelerator": "cpu", "enable_checkpointing": saves, **quiet, **options}
    trainer = package.Trainer(callbacks=callbacks, **options)
    trainer.fit(module, DataLoader(IDS, len(IDS) // STEPS, shuffle=True), DataLoader(IDS, len(IDS)))
    return trainer, module


def test_by_default_it_logs_the_figures_of_a_run():
    model, corpus = planted("first_word"), generated_corpus(train=60, valid=60, test=0)
    callback = ProbeCallback(corpus, make_adapter=lambda _: model, per_class=5, samples=8)
    callback.probe(Vae(), 1)
    assert callback.verdict == "local" and callback.metrics["verdict.passes"] == 0
    assert {"verdict.local_share", RATE, "ssl.z.f1_5", "budget.total"} <= callback.metrics.keys()


@pytest.mark.parametrize(
    ("package", "precision"), [(lightning.pytorch, "bf16-true"), (pytorch_lightning, "bf16-mixed")]
)
def test_it_logs_float32_numbers_and_leaves_no_trace(package, precision, tmp_path):
    _, alone = fit([], package, precision=precision)
    states, logger = random_states(), package.loggers.CSVLogger(tmp_path)
    callback = ProbeCallback(TEXTS, WORDS, every_n_steps=STEPS, **QUICK)
    _, probed = fit([callback], package, precision=precision, logger=logger)
    torch.testing.assert_close(probed.state_dict(), alone.state_dict(), rtol=0, atol=0)
    assert states == random_states() and all(probed.modes)
    rows = [
        row
        for row in csv.DictReader(Path(logger.log_dir, "metrics.csv").read_text().splitlines())
        if row[RATE]
    ]
    assert [row["step"] for row in rows] == ["3", "7"]  # Lightning counts from 0
    assert float(rows[-1][RATE]) == pytest.approx(rate_of(probed.state_dict()), rel=1e-5)


@pytest.mark.parametrize(
    ("saving", "options", "saved"),
    [
        ({}, {}, 3),
        ({"every_n_epochs": 2}, {}, 1),
        ({"every_n_train_steps": 5}, {}, 2),
        ({}, {"val_check_interval": 3}, 3),
    ],
)
def test_each_checkpoint_is_ranked_by_its_own_weights(saving, options, saved, tmp_path):
    saver = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, monitor=RATE, save_top_k=-1, **saving)
    calls = []
    fit(
        [saver, ProbeCallback(TEXTS, make_adapter=counting(calls), every_n_epochs=9, **QUICK)],
        max_epochs=3,
        **options,
    )
    assert len(saver.best_k_models) == saved == len(calls) - 1
    for path, score in saver.best_k_models.items():
        assert score.item() == pytest.approx(rate_of(torch.load(path)["state_dict"]), rel=1e-5)


@pytest.mark.parametrize(("options", "epochs"), [({}, 2), ({"check_val_every_n_epoch": 2}, 4)])
def test_early_stopping_reads_it(options, epochs):
    stopper = lightning.pytorch.callbacks.EarlyStopping(RATE, mode="max", patience=1)  # the rate falls
    trainer, _ = fit(
        [stopper, ProbeCallback(TEXTS, WORDS, every_n_epochs=2, **QUICK)], max_epochs=9, **options
    )
    assert trainer.current_epoch == epochs


class Halving(lightning.pytorch.Callback):
    """Saves other weights than it trains, by another factor after each batch and each epoch."""

    factor = 1

    def on_train_batch_end(self, *_):
        self.factor *= 0.9

    on_train_epoch_end = on_train_batch_end

    def on_save_checkpoint(self, trainer, module, checkpoint):
        checkpoint["state_dict"] = {name: self.factor * value for name, value in module.state_dict().items()}


@pytest.mark.parametrize(
    "averaging", [Halving, *filter(None, [getattr(lightning.pytorch.callbacks, "WeightAveraging", None)])]
)
@pytest.mark.parametrize(
    "saving",
    [{}, {"save_on_train_epoch_end": False}, {"every_n_train_steps": 3}, {"save_weights_only": True}],
)
def test_averaged_weights_are_probed_where_they_are_saved(averaging, saving, tmp_path):
    saver = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, monitor=RATE, save_top_k=-1, **saving)
    _, probed = fit([ProbeCallback(TEXTS, WORDS, every_n_steps=STEPS, **QUICK), averaging(), saver])
    assert len(saver.best_k_models) == 2
    for path, score in saver.best_k_models.items():
        assert score.item() == pytest.approx(rate_of(torch.load(path)["state_dict"]), rel=1e-5)
    torch.testing.assert_close(probed.state_dict(), fit([averaging()])[1].state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("interval", "frequency", "reads"), [("epoch", 1, 2), ("step", 2, 4)])
def test_a_plateau_scheduler_reads_the_present_weights(interval, frequency, reads):
    module, errors = module_of(lightning.pytorch), []
    optimizer = module.configure_optimizers()
    schedule = {"monitor": RATE, "interval": interval, "frequency": frequency}
    schedule["scheduler"] = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max")
    module.configure_optimizers = lambda: {"optimizer": optimizer, "lr_scheduler": schedule}
    schedule["scheduler"].step = lambda value: errors.append(value.item() - rate_of(module.state_dict()))
    fit([ProbeCallback(TEXTS, WORDS, every_n_epochs=9, **QUICK)], module=module)
    assert errors == pytest.approx([0] * reads, abs=1e-4)


@pytest.mark.parametrize("wrapped", [True, False])
def test_manual_optimisation_is_logged_on_lightnings_own_axis(wrapped, tmp_path):
    class Manual(Vae, lightning.pytorch.LightningModule):
        def training_step(self, batch, index):
            self.manual_backward(self(batch)["loss"])
            for optimizer in self.optimizers(use_pl_optimizer=wrapped):
                optimizer.step()
                optimizer.zero_grad()
            self.log("true", rate_of(self.state_dict()))

        def configure_optimizers(self):
            return [torch.optim.Adam(part.parameters(), 0.01) for part in (self.gaussian, self.out)]

    module, logger = Manual(), lightning.pytorch.loggers.CSVLogger(tmp_path)
    module.automatic_optimization = False
    fit(
        [ProbeCallback(TEXTS, WORDS, every_n_steps=3, **QUICK)],
        module=module,
        logger=logger,
        log_every_n_steps=3,
    )
    rows = list(csv.DictReader(Path(logger.log_dir, "metrics.csv").read_text().splitlines()))
    ours, true = ({row["step"]: float(row[name]) for row in rows if row[name]} for name in (RATE, "true"))
    assert len(true) == 2 and ours == pytest.approx(true, rel=1e-5)


def test_a_model_that_diverges_gives_nan_and_no_earlier_number():
    class Diverge(lightning.pytorch.Callback):
        def on_train_epoch_start(self, trainer, module):
            if trainer.current_epoch:
                module.gaussian.bias.data.fill_(math.nan)

    with pytest.warns(UserWarning, match="Nothing was measured at step 7"):
        trainer, _ = fit([Diverge(), ProbeCallback(TEXTS, WORDS, **QUICK)])
    assert trainer.callback_metrics[RATE].isnan()


@pytest.mark.parametrize(
    ("given", "saving", "cause"),
    [
        ({"limit": 0}, {}, "limit"),
        ({"data": "missing.txt"}, {}, "missing.txt"),
        ({"probes": "ssl"}, {}, "label"),
        ({"tokenizer": [*WORDS, *"abcdefghijklmnopqrstuvwxyz"]}, {}, "Lit"),
        ({}, {"monitor": "likelihood.rat"}, "Did you mean"),
        ({}, {"monitor": RATE, "train_time_interval": timedelta(1)}, "clock"),
    ],
)
def test_faults_are_found_before_the_first_step(given, saving, cause, tmp_path):
    module, saver = (
        module_of(lightning.pytorch),
        lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, **saving),
    )
    with pytest.raises(ProbeError, match=cause):
        fit([saver, ProbeCallback(**{"data": TEXTS, "tokenizer": WORDS, **QUICK, **given})], module=module)
    assert not hasattr(module, "modes")


@pytest.mark.parametrize(
    "given",
    [{"tokenizer": None}, {"every_n_epochs": 0}, {"every_n_epochs": 1, "every_n_steps": 1}, {"probes": "x"}],
)
def test_bad_arguments_are_refused(given):
    with pytest.raises(InputError):
        ProbeCallback(**{"data": TEXTS, "tokenizer": WORDS, **given})


def test_without_lightning_the_error_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, ProbeCallback.__module__)
    for name in ("lightning", "pytorch_lightning"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=r"vaeprobe\[lightning\]"):
        importlib.import_module(ProbeCallback.__module__)
