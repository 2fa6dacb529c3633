from vaeprobe.probe.paraphrase import PROBE, Details, control, quality
from vaeprobe.probe.paraphrase.examples import examples
from vaeprobe.probe.paraphrase.trial import Trial
from vaeprobe.protocols.bags import BagPredictor
from vaeprobe.results import Findings
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.utils.errors import CannotRunError

SHOWN_ROWS = 3
MAX_SHOWN_ROWS = 50

_METRICS = [f"paraphrase.{name}" for name in PROBE.metrics]
_NEED_A_PREDICTION = ("paraphrase.confident_precision", "paraphrase.confident_recall")
_NEED_A_BAG = [name for name in _METRICS if "bag" in name or "follows" in name or "swap" in name]


def measure(study: Study) -> Findings[Details]:
    settings = study.settings
    details = Details(**vars(study.decoding_method(settings.decode or PROBE.defaults["decode"])), examples=[])
    findings, method = Findings(details=details), details.decode
    if settings.text:
        details.examples = examples(Trial(study, study.read().rows, method))
        findings.skip(_METRICS, "--text has no references to score against")
        return findings

    everything = study.read().shuffled
    usable = [row for row in everything if row.references]
    if not usable:
        raise CannotRunError(
            "the evaluated rows have no paraphrases to compare with",
            "Give --data with tab-separated groups, Quora's TSV or COCO's captions, or a sentence as --text.",
        )
    if left_out := len(everything) - len(usable):
        findings.warnings.append(f"Paraphrase leaves out {left_out:,} rows that have no reference.")

    def trial(count: int | None) -> Trial:
        return Trial(study, usable[:count], method)

    main = trial(study.effort.evaluated(DECODED_ROWS))
    fewer = trial(study.effort.redecoded_rows)
    quality.add_text_scores(findings, main)
    quality.add_diversity(findings, fewer)
    if not isinstance(study.model, BagPredictor):
        findings.skip(_NEED_A_PREDICTION, "the model predicts no bag of words")
    if main.bag_model is None:
        findings.skip(_NEED_A_BAG, "the model has no bag of words")
    else:
        quality.add_bag_scores(findings, main)
        control.add_edits(findings, fewer)
        control.add_swap(findings, main)
    few = settings.limit is not None and settings.limit <= MAX_SHOWN_ROWS
    details.examples = examples(main if few else trial(SHOWN_ROWS))
    return findings
