"""Write docs/metrics.md from the probes' declarations: python scripts/metrics_page.py"""

import math
import re
from pathlib import Path
from typing import NamedTuple

from vaeprobe.api.catalogue import installed
from vaeprobe.results.metrics import Meaning

PAGE = Path(__file__).parents[1] / "docs/metrics.md"
INTRODUCTION = """\
# Metrics

Reports, gate rules and sweep columns use these names. A rule's limit must lie within the range. Where no direction is
better, that depends on what the model is for, or the number is only there for comparison. A word in capitals stands for
several names. `scripts/metrics_page.py` writes this page.
"""


class Family(NamedTuple):
    """Metrics that share a row. The two patterns find what differs in their names and in their meanings."""

    word: str
    in_name: str
    in_meaning: str
    values: str


CONCEPT = "first_word|length|label"
FAMILIES = {
    "memorization": [
        Family(
            "PART",
            r"\w+(?=_other|_label_only)",
            "(?i)first word|length|whole text",
            "`first_word` or `length`, and before `_other` also `exact`",
        ),
    ],
    "ssl": [
        Family(
            "N", r"(?<=f1_)\w+", r"\d+(?= labels)|all(?= labels)", "the number of labels a class, or `all`"
        )
    ],
    "paraphrase": [
        Family("SCORE", r"(?<=^copy_)\w+", "(?<=: ).+", "any name above it"),
        Family(
            "N",
            r"(?<=^bleu)\d$|(?<=^rouge)[12L]|(?<=_)\d$",
            r"(?<=-)[\dL]|\d$",
            "1 to 4 for BLEU, 1, 2 or `L` for ROUGE, and 1 to 3 words for an edit",
        ),
        Family("EDIT", "add|remove|replace", "add|remove|replace", "`add`, `remove` or `replace`"),
    ],
    "content": [
        Family(
            "TARGET",
            f"^({CONCEPT}|last_word|bag)(?!_left)",
            "the (first word|length|label|last word)|a random word after the first",
            "`first_word`, `last_word`, `length`, `label` or `bag`, a random word after the first",
        ),
    ],
    "saliency": [Family("PLACE", "first|last", "first|last", "`first` or `last`")],
    "explore": [
        Family(
            "CONCEPT",
            f"(?<!sample_)(?<!corpus_)({CONCEPT})",
            CONCEPT.replace("_", " "),
            "`first_word`, `length` or `label`",
        ),
    ],
}


def page() -> str:
    lines = [INTRODUCTION]
    for probe in (probe for probe in installed() if probe.metrics):
        families = FAMILIES.get(probe.name, [])
        words = [f"{family.word} is {family.values}." for family in families]
        lines += [f"## `probe {probe.name}`\n", " ".join([probe.question, *words]) + "\n"]
        lines += ["| Metric | Meaning | Range | Better |", "| --- | --- | --- | --- |"]
        rows: dict[tuple[str, str, str], list[str]] = {}
        for name, meaning in probe.metrics.items():
            spans = rows.setdefault((*_folded(name, meaning, families), meaning.better or ""), [])
            spans.append(_span(*meaning.range))
        for (name, text, better), spans in rows.items():
            span = spans[0] if len(set(spans)) == 1 else "as above"
            lines.append(f"| `{probe.name}.{name}` | {text} | {span} | {better} |")
        lines.append("")
    return "\n".join(lines)


def _folded(name: str, meaning: Meaning, families: list[Family]) -> tuple[str, str]:
    text = ". ".join(filter(None, [meaning.label, meaning.note])).replace("all labels", "all labels a class")
    for family in families:
        name, count = re.subn(family.in_name, family.word, name, count=1)
        text = re.sub(family.in_meaning, family.word, text) if count else text
    return name, text


def _span(low: float, high: float) -> str:
    if math.isinf(low):
        return "any"
    return f"{low:g} or more" if math.isinf(high) else f"{low:g} to {high:g}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
