"""Right and wrong verdicts by view, corpus and route: python -m benchmarks.known DATA OUT

DATA holds a folder for each corpus. OUT keeps the weights and each model's verdicts, so a run that was stopped
goes on, and several can share the work with --corpus. Delete OUT/verdicts to judge the same models again.
Exits 1 if, on a held-out corpus, a memorising model passes the default gate or a label or topic model is `local`.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple

import typer

import vaeprobe
from benchmarks.known.models import GlimpseVae, trained
from benchmarks.known.views import VIEWS
from vaeprobe.gate.rules import DEFAULT_VERDICTS

TRAINING_ROWS = 20_000
TEST_ROWS = 2000
ROUTES = ("decoder", "no labels", "deterministic", "encoder alone", "saved outputs")


class Setup(NamedTuple):
    decoder: str
    held_out: bool  # the rule was fixed before this corpus was judged


CORPORA = {
    "yelp": Setup("LSTM", False),
    "trec": Setup("transformer", False),
    "amazon_titles": Setup("LSTM", False),
    "yahoo": Setup("LSTM", True),
    "agnews_titles": Setup("transformer", True),
    "multi30k": Setup("LSTM", True),
}


class Result(NamedTuple):
    corpus: str
    view: str
    route: str
    verdict: str
    figures: dict[str, float]

    @property
    def right(self) -> bool:
        return self.verdict in VIEWS[self.view].right

    @property
    def harmful(self) -> bool:
        """A memorising model passes the default gate, or a label or topic model is called `local`."""
        if VIEWS[self.view].right == ("local",):
            return self.verdict in DEFAULT_VERDICTS
        return self.view in ("label", "topic", "pretrained topic") and self.verdict == "local"


def routes(model: GlimpseVae, corpus: vaeprobe.Corpus) -> Iterator[tuple[str, Any, vaeprobe.Corpus]]:
    yield "decoder", model, corpus
    if corpus["test"].labelled:
        texts = {name: [row.text for row in corpus[name].rows] for name in corpus.readers}
        yield "no labels", model, vaeprobe.Corpus.of(**texts)
    deterministic = SimpleNamespace(
        encode=lambda texts: vaeprobe.Posterior(model.encode(texts).mean),
        info=replace(model.info, prior=None),
        **{name: getattr(model, name) for name in ("tokenize", "score", "token_space")},
    )
    yield "deterministic", deterministic, corpus
    encoder = SimpleNamespace(encode=model.encode, info=model.info)
    yield "encoder alone", encoder, corpus
    with TemporaryDirectory() as folder:
        vaeprobe.export(encoder, data=corpus, limit=2000).save(Path(folder, "rows.npz"))
        saved = vaeprobe.load(Path(folder, "rows.npz"))
    yield "saved outputs", saved, saved.corpus


def judged(model: Any, corpus: vaeprobe.Corpus) -> tuple[str | None, dict[str, float]]:
    """By the default gate."""
    run = vaeprobe.run_gate(model, data=corpus, per_class=["50", "500"], cache=False).runs[0]
    figures = {name: metric.value for name, metric in run.metrics.items() if name.startswith("verdict.")}
    return run.verdict, figures | {"verdict.rows": run.rows_by_probe.get("verdict", 0)}


def results(name: str, data: Path, out: Path, most: int | None) -> Iterator[Result]:
    corpus, decoder = vaeprobe.read_corpus(data / name), CORPORA[name].decoder
    rows = corpus["train"].shuffled[:TRAINING_ROWS]
    corpus = vaeprobe.Corpus.of(
        train=[row[2:4] for row in rows], test=[row[2:4] for row in corpus["test"].shuffled[:TEST_ROWS]]
    )
    for title, view in islice(VIEWS.items(), most):
        if title == "label" and not corpus["test"].labelled:
            continue
        path = out / "verdicts" / name / f"{title}.json"
        if not path.exists():
            model = trained(view, decoder, rows, out / name / decoder / f"{title}.pt")
            found = {route: judged(adapter, rows) for route, adapter, rows in routes(model, corpus)}
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(found))
        yield from (Result(name, title, route, *rest) for route, rest in json.loads(path.read_text()).items())


def print_table(found: list[Result], by: str) -> None:
    print(f"\n| {by.capitalize()} | {' | '.join(ROUTES)} |\n| --- {'| --: ' * len(ROUTES)}|")
    for key in [*dict.fromkeys(getattr(result, by) for result in found), "All"]:
        own = [result for result in found if key in (getattr(result, by), "All")]
        cells = [[result.right for result in own if result.route == route] for route in ROUTES]
        print(f"| {key} | {' | '.join(f'{sum(cell)} of {len(cell)}' if cell else '' for cell in cells)} |")


def main(data: Path, out: Path, corpus: list[str] | None = None, most: int | None = None) -> None:
    """--most limits the views of each corpus."""
    found = [result for name in corpus or CORPORA for result in results(name, data, out, most)]
    for held_out, title in ((False, "Used to fix the rule"), (True, "Held out")):
        if own := [result for result in found if CORPORA[result.corpus].held_out == held_out]:
            print(f"\n## {title}")
            print_table(own, "view")
            print_table(own, "corpus")
            print("\nMisses:")
            for miss in (result for result in own if not result.right):
                figures = ", ".join(f"{name[8:]} {value:.2f}" for name, value in miss.figures.items())
                print(
                    f"- {miss.corpus}, {miss.view}, {miss.route}: {miss.verdict}{'!' * miss.harmful} ({figures})"
                )
    raise typer.Exit(any(result.harmful and CORPORA[result.corpus].held_out for result in found))


if __name__ == "__main__":
    typer.run(main)
