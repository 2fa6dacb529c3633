"""A verdict in words: what was found, and what to do about it."""

from vaeprobe.probe.ssl import PROBE as SSL, chance_of
from vaeprobe.probe.verdict.advice import against_collapse, against_memorising
from vaeprobe.probe.verdict.evidence import Evidence
from vaeprobe.results import Run, thresholds as limits
from vaeprobe.results.statistics import Estimate
from vaeprobe.study import Study
from vaeprobe.study.typical import distinct_rows

IF_UNFIT = [
    "Check that all weights were loaded and that the vocabulary is the model's own: `probe doctor`.",
    "Check that the text is of the kind that it was trained on, and cased and split alike.",
]
_IF_COPY = [
    "To train a generator on z, do not choose the autoencoder by its reconstructions, which tell such models apart "
    "poorly. A generator's latents are inexact, so compare how much noise each survives: `probe compare A B`.",
    "If little noise breaks it, train its decoder on corrupted latents, as CALM and Cosmos do. Robustness has not "
    "been shown to predict a generator's quality, so confirm the choice with a small generator.",
    "If you wanted a summary, lower the rate to a few nats or make the latent smaller.",
]
_GIVE_THE_DECODER = "Give the checkpoint with its decoder."
_ROOM_FOR_A_COPY = (
    "z has room for the whole text, and only a decoder would tell a summary or a part from a copy."
)


def explained(verdict: str, found: Evidence, study: Study) -> tuple[list[str], list[str]]:
    """The reasons and the advice. The first of each stands alone."""
    design = study.info.design
    match verdict:
        case "collapsed":
            return [_nothing_in_z(found)], against_collapse(design, found.rate)
        case "copy":
            return [_words_kept(found)], _IF_COPY
        case "inconclusive":
            return _doubt(found, study)
        case "local":
            return [_share(found)], against_memorising(design, study.corpus)
        case "mixed" if found.may_hide_copy:
            return [_share(found), _ROOM_FOR_A_COPY], [_GIVE_THE_DECODER]
        case "mixed":
            return [_share(found)], against_memorising(design)[:1]
    return [_share(found)], ["Keep it that way: `probe init` writes limits for `probe gate`."]


def _doubt(found: Evidence, study: Study) -> tuple[list[str], list[str]]:
    count, estimates = len(found.rows), found.estimates
    more = (
        "Take more rows: --full, or a higher --limit."
        if count < len(distinct_rows(study))
        else f"Give more rows: the data has only {count:,} distinct text{'s' * (count != 1)}."
    )
    if count < limits.MIN_VERDICT_ROWS:
        return [f"{count} distinct rows are too few to judge by: it takes {limits.MIN_VERDICT_ROWS}."], [more]
    if found.route == "saved":
        reason = "Saved outputs cannot be encoded again with their words moved, so nothing rules out `local`."
        return [reason], ["Give the checkpoint, or gate on a metric such as `memorization.first_word`."]
    if (cost := estimates.get("swap_cost")) and (cost.low or 0) <= limits.COLLAPSED_SWAP_COST:
        reason = f"Another text's z costs only {_with_interval(cost, '.2f')} nats, so z may have collapsed."
        return [reason], [more]
    kept = estimates.get("words_kept")
    if kept and not found.misses_a_place and (kept.high or 0) > limits.COPY_SHARE:
        if found.too_short:
            return ["The texts are so short that their first words are all of them."], ["Give longer texts."]
        return [f"{count:,} rows cannot tell whether this is a copy.", _words_kept(found)], [more]
    share = estimates["local_share"]
    if found.proven is not share and (share.low or 0) > limits.LOCAL_SHARE:
        if estimates["places"].value > estimates["opening"].value and found.may_hide_copy:
            return [_ROOM_FOR_A_COPY, _share(found)], [_GIVE_THE_DECODER]
        reason = "z leans on the opening wherever its words stand: it may hold a class that the opening gives away."
        return [reason, _share(found)], ["Give labelled rows, so that the label's part can be left out."]
    return [f"{count:,} rows cannot rule out `local`. {_share(found)}"], [more]


def _share(found: Evidence) -> str:
    bounds = f"Over {limits.LOCAL_SHARE:.0%} is local, and under {limits.GLOBAL_SHARE:.0%} global."
    if found.route == "saved":
        assert found.proven is not None
        return (
            f"Of what the words tell about the saved codes, {_with_interval(found.proven)} is the length or tied "
            f"to where they stand. Over {limits.LOCAL_SHARE:.0%} is local."
        )
    whole = "the decoder takes from z" if found.route == "decoder" else "sets two texts' codes apart"
    share = _with_interval(found.estimates["local_share"])
    return f"Of what {whole}, {share} is the length or tied to where words stand. {bounds}"


def _words_kept(found: Evidence) -> str:
    return (
        f"z gives the decoder {_with_interval(found.estimates['words_kept'])} of the words that it could not "
        f"guess. From {limits.COPY_SHARE:.0%} it is a copy."
    )


def _nothing_in_z(found: Evidence) -> str:
    if found.rate is not None and found.rate < limits.COLLAPSED_NATS:
        return f"z holds next to nothing: the rate is {found.rate:.3f} nats a document (limit {limits.COLLAPSED_NATS})."
    if found.one_code:
        return "Every text has the same code."
    cost = round(found.estimates["swap_cost"].value, 2) + 0
    return (
        f"The decoder does as well with another text's z as with a text's own: the swap costs {cost:.2f} nats "
        f"(limit {limits.COLLAPSED_SWAP_COST})."
    )


def _with_interval(found: Estimate, form: str = ".0%") -> str:
    ends = format(found.low or 0, form), format(found.high or 0, form)
    return format(found.value, form) + f" ({ends[0]} to {ends[1]})" * (ends[0] != ends[1])


def plain_figures(run: Run, predicts_label: bool | None) -> list[str]:
    """What other probes found, as far as they ran."""
    return [*_reconstructions(run), *_label(run, predicts_label)]


def _reconstructions(run: Run) -> list[str]:
    first, length = run.value("memorization.first_word"), run.value("memorization.length")
    if first is None or length is None:
        return []
    sentence = f"Reconstructions keep the first word {first:.0%} and the length {length:.0%} of the time"
    for suffix, source in (("label_only", "the label alone"), ("other", "chance")):
        floors = [run.value(f"memorization.{name}_{suffix}") for name in ("first_word", "length")]
        if None not in floors:
            return [f"{sentence}; {source} would give {floors[0]:.0%} and {floors[1]:.0%}."]
    return [f"{sentence}."]


def _label(run: Run, predicts_label: bool | None) -> list[str]:
    if (name := SSL.best_score(run)) is None:
        return []
    regime, mu = name.rpartition("_")[2], run.value(name.replace(".z.", ".mu."))
    verb = "predicts" if predicts_label else "does not clearly predict"
    labels = "all labels" if regime == "all" else f"{regime} labels a class"
    from_mu = "" if mu is None else f", μ {mu:.2f}"
    return [
        f"z {verb} the label: F1 {run.value(name):.2f} with {labels} "
        f"(chance {chance_of(run, name):.2f}{from_mu})."
    ]
