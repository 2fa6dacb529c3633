"""Model against verdict: python -m benchmarks.calibration.verdicts SHARED MODELS [--held-out]

SHARED holds data/ and checkpoints/bosc/; MODELS is the folder that `grid` filled. It keeps the measurements,
so judging again after a threshold has moved takes seconds.
"""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import typer

import vaeprobe
from benchmarks.calibration.expected import expected_verdicts
from benchmarks.calibration.grid import GENERATED, cells
from vaeprobe.planted import NAMES, grammar_language_model, planted
from vaeprobe.probe import content, position, ssl
from vaeprobe.probe.study import Study
from vaeprobe.probe.verdict import judge, judge_content
from vaeprobe.results import Findings, Metric
from vaeprobe.settings import Settings

SETTINGS = Settings(limit=500, per_class=("50", "all"), use="z", cache=False)
TRAINING_ROWS = 5000
YELP = ("collapsed", "last-preae", "bow-max", "max-preuni")
BUNDLED = ("LSTM-last-LSTM-ELBO", "LSTM-max-LSTM-PreAE", "BoW-max-LSTM-PreUni")


class Case(NamedTuple):
    name: str
    corpus: str
    checkpoint: str


def cases(shared: Path, models: Path, held_out: bool) -> Iterator[Case]:
    if not held_out:
        yield from (Case(f"planted {name}", GENERATED, name) for name in NAMES)
        for name in YELP:
            yield Case(name, str(shared / "data/yelp"), str(shared / "checkpoints/bosc" / name / "model.pt"))
        yield from (Case(f"ref:{name}", GENERATED, f"ref:{name}") for name in BUNDLED)
    for cell in cells():
        if cell.held_out == held_out:
            name = f"{cell.preset}, λ {cell.rate}, seed {cell.seed}"
            yield Case(name, cell.source(shared / "data"), str(cell.path(models)))


def measured(case: Case) -> dict[str, Any]:
    whole = vaeprobe.read_corpus(case.corpus)
    train = [row[2:] for row in whole["train"].shuffled[:TRAINING_ROWS]]
    corpus = vaeprobe.Corpus.of(train=train, test=whole["test"].documents)
    if case.checkpoint in NAMES:
        model = planted(case.checkpoint)
        study = Study(model, corpus, SETTINGS, grammar_language_model())
        expected, ratio = list(model.truth.verdicts), None
    else:
        study = Study(vaeprobe.load(case.checkpoint), corpus, SETTINGS)
        expected, ratio = expected_verdicts(study)
    findings = Findings()
    for probe in (position, ssl, content):
        with suppress(vaeprobe.CannotRunError):
            findings.merge(probe.measure(study))
    kept = {
        name: value for name, value in asdict(findings).items() if name not in ("per_document", "row_hashes")
    }
    return {"expected": expected, "ratio": ratio, "findings": kept}


def main(shared: Path, models: Path, held_out: bool = False, most: int | None = None) -> None:
    """Print a Markdown table of the calibration models, or of those kept out of the calibration."""
    print("| Corpus | Model | Ratio | Expected | Edge excess | Verdict | Edge lean | From `content` |")
    print("| --- " * 8 + "|")
    right: Counter[str] = Counter()
    for case in islice(cases(shared, models, held_out), most):
        corpus = Path(case.corpus).name.partition(":")[0]
        path = models / "measured" / f"{corpus} {case.name}.json".replace(":", " ")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(measured(case)))
        saved = json.loads(path.read_text())
        metrics = {name: Metric(**fields) for name, fields in saved["findings"].pop("metrics").items()}
        findings = Findings(metrics, **saved["findings"])
        line = [corpus, case.name, _number(saved["ratio"], 1), " or ".join(saved["expected"])]
        routes = {
            "position.edge_excess": judge(findings, vaeprobe.ModelInfo()),
            "content.edge_lean": judge_content(findings),
        }
        for name, verdict in routes.items():
            right[name] += (hit := verdict.name in saved["expected"])
            line += [_number(findings.value(name), 2), f"{verdict.name}" if hit else f"**{verdict.name}**"]
        right["models"] += 1
        print(f"| {' | '.join(line)} |", flush=True)
    print(f"\nAs expected: {dict(right)}")


def _number(value: float | None, digits: int) -> str:
    return "" if value is None else f"{round(value, digits) + 0:.{digits}f}"


if __name__ == "__main__":
    typer.run(main)
