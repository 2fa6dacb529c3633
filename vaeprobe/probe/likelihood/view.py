from collections.abc import Iterator

from vaeprobe.probe.likelihood import PROBE
from vaeprobe.reporting.blocks import Block, Chart, Curve
from vaeprobe.reporting.tables import about, line, method_notes, metric_tables, number
from vaeprobe.results import Results, Run

MAX_DIMENSIONS = 24
NEAR_CEILING = 1.0  # nats
_LINES = [
    *(line(PROBE, name) for name in ("rate", "reconstruction", "elbo_nll", "iw_nll")),
    *(line(PROBE, name, ".1f") for name in ("iw_ppl", "iw_ppl_word")),
    line(PROBE, "active_units", ".0f"),
    line(PROBE, "codebook_use", ".1%"),
    line(PROBE, "codebook_perplexity", ".1f"),
    line(PROBE, "mutual_information", ceiling="mutual_information_ceiling"),
]


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    yield from metric_tables(runs, _LINES)
    curves = [
        Curve(run.checkpoint.name, sorted(values, key=lambda value: -(value or 0))[:MAX_DIMENSIONS])
        for run in runs
        if (values := run.series.get("likelihood.kl_per_dimension"))
    ]
    if curves:
        ticks = [str(rank + 1) for rank in range(max(len(curve.values) for curve in curves))]
        yield Chart(
            "kl",
            "KL by dimension, largest first",
            "rank of the dimension",
            "nats a document",
            ticks,
            curves,
            len(report.probes) == 1,
        )
    yield from (about(run, runs, sentence) for run in runs if (sentence := _meaning(run)))
    yield from method_notes(runs, _method)


def _meaning(run: Run) -> str:
    rate, information = run.value("likelihood.rate"), run.metrics.get("likelihood.mutual_information")
    sentences = []
    if rate is not None:
        active, size = number(run.value("likelihood.active_units"), ".0f"), PROBE.details_of(run).dimensions
        sentences.append(
            f"z carries at most {number(rate)} nats a document, and {active} of {size} dimensions are active."
        )
    if (
        information
        and information.value > (run.value("likelihood.mutual_information_ceiling") or 0) - NEAR_CEILING
    ):
        sentences.append(
            "The mutual information is near its ceiling, log N, so the true value may be higher."
        )
    elif information and information.low == 0:
        sentences.append("The mutual information cannot be told from zero.")
    return " ".join(sentences)


def _method(run: Run) -> str:
    details = PROBE.details_of(run)
    note = "Losses are in nats a document."
    if details.has_end_token is not None:
        end = "counting the end token" if details.has_end_token else "without an end token"
        note += (
            f" Perplexity is exp(total bound / total tokens or words), {end}; the bound includes the KL term."
        )
    if details.samples is not None:
        effective = number(run.value("likelihood.iw_effective_samples"), ".0f")
        note += (
            f" Its gap to the ELBO rests on {details.bound_rows:,} rows with {details.samples} importance "
            f"samples each, of which typically {effective} are effective."
        )
    return note
