"""Write docs/metrics.md from the probes' declarations: python scripts/metrics_page.py"""

import math
from pathlib import Path

from vaeprobe.api.catalogue import installed

PAGE = Path(__file__).parents[1] / "docs/metrics.md"
INTRODUCTION = """\
# Metrics

These are the names that reports, gate rules and sweep columns use. A rule's limit must lie within the range. Where
no direction is better, that depends on what the model is for, or the number is a baseline. `ssl` takes any number of
labels a class. `scripts/metrics_page.py` writes this page from the probes' declarations.
"""


def page() -> str:
    lines = [INTRODUCTION]
    for probe in (probe for probe in installed() if probe.metrics):
        lines += [f"## `probe {probe.name}`\n\n{probe.question}\n"]
        lines += ["| Metric | Meaning | Range | Better |", "| --- | --- | --- | --- |"]
        for name, meaning in probe.metrics.items():
            low, high = meaning.range
            span = (
                "any"
                if math.isinf(low)
                else f"{low:g} or more"
                if math.isinf(high)
                else f"{low:g} to {high:g}"
            )
            text = ". ".join(filter(None, [meaning.label, meaning.note]))
            lines.append(f"| `{probe.name}.{name}` | {text} | {span} | {meaning.better or ''} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
