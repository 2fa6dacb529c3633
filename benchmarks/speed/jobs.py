"""The jobs that are timed. Each builds both sides from a model and a corpus."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed import plain
from benchmarks.speed.timing import Job, Side
from vaeprobe import Corpus
from vaeprobe.adapters.families.common.reference import ReferenceAdapter
from vaeprobe.engine.decoding import decode
from vaeprobe.engine.encoding import encode
from vaeprobe.engine.importance import expected_losses, log_weights
from vaeprobe.probe.ssl.measure import subsamples
from vaeprobe.results.statistics import macro_f1
from vaeprobe.settings import Settings
from vaeprobe.study import Study
from vaeprobe.study.classifiers import logistic
from vaeprobe.study.labels import labelled
from vaeprobe.training.loop import Loop
from vaeprobe.training.options import TrainOptions
from vaeprobe.training.vae import plan

WIDTH = 5
SAMPLES = 500


@dataclass(frozen=True)
class Bench:
    model: ReferenceAdapter  # for the baselines
    fast: ReferenceAdapter  # the same, or rounded
    corpus: Corpus
    scale: float
    precision: str = "float32"

    def rows(self, count: int) -> list[Any]:
        return self.corpus["test"].shuffled[: max(2, round(count * self.scale))]

    def texts(self, count: int) -> list[str]:
        return [row.text for row in self.rows(count)]

    def study(self) -> Study:
        """A new one each time, so that nothing is remembered."""
        return Study(self.fast, self.corpus, Settings(cache=False))


def counted(function: Callable[[], Any]) -> Callable[[], float]:
    """The operations in the matrix products that `function` really does."""

    def addmm_(_: Any, left: torch.Size, right: torch.Size, **__: Any) -> int:
        return 2 * left[0] * left[1] * right[1]

    def linear(features: torch.Size, weight: torch.Size, *_: Any, **__: Any) -> int:
        return 2 * features.numel() * weight[0]

    def count() -> float:
        known = {torch.ops.aten.addmm_: addmm_}
        if torch.backends.mkldnn.is_available():
            known[torch.ops.mkldnn._linear_pointwise] = linear
        with FlopCounterMode(display=False, custom_mapping=known) as counter:
            function()
        return counter.get_total_flops()

    return count


def largest_difference(expected: torch.Tensor, found: torch.Tensor) -> str:
    return f"within {(expected - found[: len(expected)]).abs().max():.0e}"


def same_texts(expected: list[str], found: list[str]) -> str:
    return f"{sum(a == b for a, b in zip(expected, found, strict=False))} of {len(expected)} texts"


def beam(bench: Bench) -> Job:
    few, many = bench.texts(100), bench.texts(1000)

    def ours() -> list[str]:
        return decode(bench.fast, encode(bench.fast, many).mean, many, width=WIDTH)

    def agreement(expected: list[str], found: list[str]) -> str:
        words = [np.mean([len(text.split()) for text in texts]) for texts in (found, many)]
        return f"{same_texts(expected, found)}; {words[0]:.1f} words, sources {words[1]:.1f}"

    baseline = Side(lambda: plain.beam_search(bench.model, few, WIDTH), len(few))
    return Job(baseline, Side(ours, len(many)), agreement, counted(ours))


def bound(bench: Bench) -> Job:
    rows = bench.rows(8)

    def ours() -> torch.Tensor:
        bounds = torch.zeros(len(rows), dtype=torch.float64)
        for indices, chunk in bench.study().documents(rows).chunks("", SAMPLES):
            bounds[indices] = np.log(SAMPLES) - log_weights(bench.fast, chunk, SAMPLES).logsumexp(1)
        return bounds

    def agreement(expected: torch.Tensor, found: torch.Tensor) -> str:
        differences = found - expected
        return f"{differences.mean():+.2f} ± {differences.std() / len(rows) ** 0.5:.2f} nats"

    baseline = Side(lambda: plain.importance_bound(bench.model, bench.texts(8), SAMPLES), len(rows))
    return Job(baseline, Side(ours, len(rows)), agreement, counted(ours))


def losses(bench: Bench) -> Job:
    rows = bench.rows(2000)

    def ours() -> torch.Tensor:
        totals = torch.zeros(len(rows), dtype=torch.float64)
        for indices, chunk in bench.study().documents(rows).chunks("", 1):
            totals[indices] = expected_losses(bench.fast, chunk, None).sum(1)
        return totals

    baseline = Side(lambda: plain.losses_at_mean(bench.model, bench.texts(2000)), len(rows))
    return Job(baseline, Side(ours, len(rows)), largest_difference, counted(ours))


def encoding(bench: Bench) -> Job:
    few, many = bench.texts(500), bench.rows(10_000)

    def ours() -> torch.Tensor:
        return bench.study().posterior(many).mean

    baseline = Side(lambda: plain.encode(bench.model, few), len(few))
    return Job(baseline, Side(ours, len(many)), largest_difference, counted(ours))


def selection(bench: Bench) -> Job:
    """One subsample of each regime that the corpus allows, with the same folds on both sides."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.preprocessing import StandardScaler

    study = bench.study()
    data = labelled(study)
    most = np.bincount(data.codes(data.train)).min() * min(1, bench.scale)
    draws = [subsamples(data, size, 0)[0] for size in (5, 50, 500, 5000) if size <= max(most, 5)]
    problems = [(study.latents(rows), data.codes(rows)) for rows in draws]
    test, truth = study.latents(data.test), data.codes(data.test)

    def first_best(results: dict[str, np.ndarray]) -> int:
        """With few labels, values of C tie, and GridSearchCV would choose by rounding error."""
        return int(np.argmax(results["mean_test_score"].round(12)))

    def grid_search(features: torch.Tensor, labels: np.ndarray) -> np.ndarray:
        scaler = StandardScaler().fit(features.numpy())
        folds = [
            (np.flatnonzero(~mask), np.flatnonzero(mask))
            for mask in logistic.stratified_folds(labels, 0).numpy()
        ]
        search = GridSearchCV(
            LogisticRegression(), {"C": logistic.C_GRID}, scoring="f1_macro", cv=folds, refit=first_best
        )
        with warnings.catch_warnings(action="ignore"):
            return search.fit(scaler.transform(features.numpy()), labels).predict(
                scaler.transform(test.numpy())
            )

    def agreement(*sides: list[np.ndarray]) -> str:
        expected, found = (np.array([macro_f1(truth, [each]).value for each in side]) for side in sides)
        return f"test F1 within {np.abs(expected - found).max():.4f}"

    return Job(
        Side(lambda: [grid_search(*problem) for problem in problems], len(problems)),
        Side(
            lambda: [logistic.select_and_predict(*problem, test, 0).predictions for problem in problems],
            len(problems),
        ),
        agreement,
    )


def training(bench: Bench) -> Job:
    """Adam, as the paper's rates were timed, from the same weights on the same batches with the same noise."""
    rows = bench.corpus["train"].shuffled[:20_000]
    options = TrainOptions(
        preset="LSTM-last-LSTM",
        size="paper",
        optimizer="adam",
        output_bias=False,
        vocabulary=bench.model.vocabulary,
    )
    (task,) = plan(options, rows)
    loop = Loop(
        task, None, rows, rows[:1], seed=0, device=bench.model.info.device, bf16=bench.precision == "bf16"
    )
    network = deepcopy(loop.network.train())
    optimizer = torch.optim.Adam(network.parameters(), task.recipe.learning_rate)
    groups = loop.train.groups(task.recipe.batch_size, 0)[: max(2, round(12 * bench.scale))]
    lengths = loop.train.lengths  # the plain step takes no padding
    batches = [
        batch for batch, _ in loop.train.batches([rows[lengths[rows] == lengths[rows[0]]] for rows in groups])
    ]
    steps = iter(range(10**9))

    def baseline() -> list[float]:
        curve = []
        for batch in batches:
            torch.manual_seed(loop._seed_for("step", next(steps)))
            curve.append(plain.training_step(network, optimizer, batch["ids"], task.objective.rate))
        return curve

    def agreement(expected: list[float], found: list[float]) -> str:
        return f"losses within {np.abs(np.divide(found, expected) - 1).max():.0e} of each other"

    weights = sum(value.numel() for name, value in network.named_parameters() if ".embed." not in name)
    tokens = sum(batch["ids"][:, 1:].numel() for batch in batches)
    ours = Side(lambda: [float(loop._take_step(batch)["reconstruction"]) for batch in batches], len(batches))
    return Job(Side(baseline, len(batches)), ours, agreement, lambda: 6 * weights * tokens)


def gpt2(bench: Bench) -> Job:
    """Always on the CPU. z is a one-token prefix. The two searches treat finished hypotheses differently, so
    the end token is switched off on both sides: they then follow one rule for a fixed number of steps."""
    from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

    from vaeprobe.adapters.transformer import LatentDecoder, PooledEncoder, TransformerAdapter

    name, steps, count = "distilbert/distilgpt2", 12, max(2, round(32 * bench.scale))
    tokenizer, decoder = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name)
    tokenizer.pad_token = tokenizer.eos_token
    encoder = PooledEncoder(AutoModel.from_pretrained(name), tokenizer)
    model = TransformerAdapter(encoder, LatentDecoder(decoder, tokenizer, prefix=lambda z: z))
    model.token_space = replace(model.token_space, max_steps=steps, end_id=None)
    embed = decoder.get_input_embeddings()
    z = embed.weight.detach()[torch.arange(count) * 97 + 1000]
    prompts = torch.stack([z, embed.weight.detach()[model.token_space.start_id].expand_as(z)], dim=1)

    def generate() -> list[str]:
        outputs = decoder.generate(
            inputs_embeds=prompts,
            attention_mask=torch.ones(count, 2, dtype=torch.long),
            num_beams=WIDTH,
            max_new_tokens=steps,
            do_sample=False,
            length_penalty=0.0,
            eos_token_id=len(tokenizer),  # never produced
            pad_token_id=tokenizer.eos_token_id,
        )
        return [model.detokenize(ids) for ids in outputs.tolist()]

    def ours() -> list[str]:
        return decode(model, z, [""] * count, width=WIDTH)

    return Job(Side(generate, count), Side(ours, count), same_texts, counted(ours))


_EXACT, _ANY = ("float32",), ("float32", "bf16", "int8")
JOBS: dict[str, tuple[str, Callable[[Bench], Job], tuple[str, ...]]] = {  # with the precisions that apply
    "bound": ("Bound, 500 samples", bound, _ANY),
    "beam": ("Encode and beam search, width 5", beam, _ANY),
    "training": ("Training step", training, ("float32", "bf16")),
    "losses": ("Teacher-forced losses", losses, _EXACT),
    "encoding": ("Encoding a corpus", encoding, _EXACT),
    "selection": ("SSL model selection", selection, _EXACT),
    "gpt2": ("Beam search on distilgpt2", gpt2, _EXACT),
}
