import pytest
import torch
from safetensors.torch import load_file
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_utils import default_compute_objective

from tests.integrations.model import (
    IDS,
    LOSS,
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
from vaeprobe import InputError
from vaeprobe.integrations.transformers import ProbeCallback

pytestmark = pytest.mark.slow

ROWS = [{"input_ids": ids} for ids in IDS]


class Logger(TrainerCallback):
    def __init__(self):
        self.lines = {}

    def on_log(self, args, state, control, logs, **_):
        self.lines.setdefault(state.global_step, {}).update(logs)


def trainer_of(folder, *callbacks, model=None, **options):
    usual = {"num_train_epochs": 2, "learning_rate": 0.01, "save_strategy": "no", "report_to": "none"}
    arguments = TrainingArguments(folder, use_cpu=True, disable_tqdm=True, **usual | options)
    seed_all()
    return Trainer(
        Vae() if model is None else model,
        arguments,
        train_dataset=ROWS,
        eval_dataset=ROWS,
        callbacks=list(callbacks),
    )


def test_it_logs_float32_numbers_and_leaves_no_trace(tmp_path):
    options = {"bf16": True, "logging_steps": 4, "num_train_epochs": 3}
    (alone := trainer_of(tmp_path, **options)).train()
    states = random_states()
    probed = trainer_of(tmp_path, logger := Logger(), **options)
    ProbeCallback(TEXTS, WORDS, every_n_steps=6, **QUICK).attach(probed)
    probed.train()
    torch.testing.assert_close(probed.model.state_dict(), alone.model.state_dict(), rtol=0, atol=0)
    assert states == random_states() and probed.model.training
    assert [step for step, line in logger.lines.items() if "loss" in line] == [4, 8, 12]
    assert [step for step, line in logger.lines.items() if f"eval_{RATE}" in line] == [6, 12]
    assert logger.lines[12][f"eval_{RATE}"] == pytest.approx(rate_of(probed.model.state_dict()), rel=1e-5)


def test_the_best_model_is_kept_and_training_stops_early(tmp_path):
    choice = {"metric_for_best_model": RATE, "greater_is_better": True, "load_best_model_at_end": True}
    epochs = {"eval_strategy": "epoch", "save_strategy": "epoch", "num_train_epochs": 9}
    trainer = trainer_of(tmp_path, EarlyStoppingCallback(2), **choice, **epochs)  # the rate falls
    ProbeCallback(TEXTS, WORDS, every_n_epochs=2, **QUICK).attach(trainer)
    trainer.train()
    assert trainer.state.epoch == 3 and trainer.state.best_model_checkpoint.endswith("checkpoint-4")
    best = pytest.approx(rate_of(trainer.model.state_dict()), rel=1e-5)
    assert trainer.state.best_metric == best and trainer.evaluate()[f"eval_{RATE}"] == best
    trainer.model.load_state_dict(untrained := Vae().state_dict())
    assert trainer.evaluate()[f"eval_{RATE}"] == pytest.approx(rate_of(untrained), rel=1e-5)


class Swapping(torch.optim.SGD):
    """Like a schedule-free optimiser, it keeps other weights for evaluation."""

    factor = 1

    def train(self, factor=1):
        for weight in self.param_groups[0]["params"]:
            weight.data *= factor / self.factor
        self.factor = factor

    def eval(self):
        self.train(0.5)


@pytest.mark.parametrize("monitored", [None, RATE])
@pytest.mark.parametrize("turns", [{}, {"every_n_steps": 4}])
def test_the_weights_that_an_optimiser_swaps_in_are_probed(monitored, turns, tmp_path):
    trainer = trainer_of(
        tmp_path, eval_strategy="epoch", save_strategy="epoch", metric_for_best_model=monitored
    )
    trainer.optimizer = Swapping(trainer.model.parameters(), 0.01)
    ProbeCallback(TEXTS, WORDS, **turns, **QUICK).attach(trainer)
    trainer.train()
    logged = {
        line["step"]: line[f"eval_{RATE}"] for line in trainer.state.log_history if f"eval_{RATE}" in line
    }
    saved = {step: rate_of(load_file(tmp_path / f"checkpoint-{step}/model.safetensors")) for step in (4, 8)}
    assert logged == pytest.approx(saved, rel=1e-5)


def test_a_hyperparameter_search_keeps_its_objective(tmp_path):
    trainer = trainer_of(tmp_path, label_names=["input_ids"], eval_strategy="epoch")
    ProbeCallback(TEXTS, WORDS, **QUICK).attach(trainer)
    trainer.train()
    metrics = trainer.evaluate()
    assert default_compute_objective(metrics) == metrics["eval_loss"]


def test_an_evaluation_before_training_has_the_monitored_metric_and_no_other(tmp_path):
    trainer = trainer_of(tmp_path, metric_for_best_model=RATE)
    ProbeCallback(TEXTS, WORDS, **QUICK).attach(trainer)
    ours = {name: value for name, value in trainer.evaluate().items() if "." in name}
    assert ours == {f"eval_{RATE}": pytest.approx(rate_of(trainer.model.state_dict()), rel=1e-5)}


def test_a_compiled_model_is_unwrapped_and_epochs_are_counted(tmp_path):
    calls, model = [], torch.compile(Vae(), backend="eager")
    trainer = trainer_of(tmp_path, model=model, num_train_epochs=3, remove_unused_columns=False)
    ProbeCallback(TEXTS, make_adapter=counting(calls), every_n_epochs=2, **QUICK).attach(trainer)
    trainer.train()
    assert calls == [Vae, Vae]
    assert [line["step"] for line in trainer.state.log_history if f"eval_{RATE}" in line] == [8]


def test_a_choice_of_the_worst_model_is_pointed_out(tmp_path):
    trainer = trainer_of(tmp_path, metric_for_best_model=LOSS, max_steps=1)
    ProbeCallback(TEXTS, WORDS, **QUICK).attach(trainer)
    with pytest.warns(UserWarning, match="lower is better"):
        trainer.train()


def test_a_callback_that_is_not_attached_says_so(tmp_path):
    with pytest.raises(InputError, match="attach"):
        trainer_of(tmp_path, ProbeCallback(TEXTS, WORDS)).train()
