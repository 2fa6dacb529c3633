"""What lies between and around codes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from vaeprobe.corpus import Split
from vaeprobe.probe import DECODING, Probe, Tool
from vaeprobe.probe.explore.details import Details
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.metrics import ANY, NOT_NEGATIVE, SCORE, SHARE, Meaning
from vaeprobe.settings import Name
from vaeprobe.settings.options import Help, Repeated, Whole

_SAME = {"first_word": "first word", "length": "length", "label": "label"}
METRICS_BY_TOOL = {
    "interpolate": {
        "smoothness": Meaning(
            "Smoothness",
            SHARE,
            "Distance between a path's two ends over the distance that its texts travel",
            "higher",
        ),
        "smoothness_unrelated": Meaning(
            "Smoothness by chance", SHARE, "Smoothness with other paths' texts between the ends"
        ),
        "largest_step": Meaning(
            "Largest step",
            SHARE,
            "Share of the distance travelled that is in each path's largest step",
            "lower",
        ),
        "path_distinct": Meaning("Distinct texts a path", NOT_NEGATIVE, "Distinct texts on a path"),
    },
    "neighbours": {
        f"{prefix}_{name}": Meaning(f"Same {what}, {prefix}", SHARE, f"Share of {pairs} with the same {what}")
        for prefix, pairs in (("neighbour", "nearest neighbours"), ("random", "random pairs"))
        for name, what in _SAME.items()
    },
    "sample": {
        "sample_distinct": Meaning(
            "Distinct samples", SHARE, "Distinct texts per sample from the prior", "higher"
        ),
        "sample_length": Meaning("Sample length", NOT_NEGATIVE, "Mean length of the samples, in words"),
        "sample_self_bleu": Meaning(
            "Self-BLEU of samples", SCORE, "BLEU-4 of each sample against the others", "lower"
        ),
        "corpus_distinct": Meaning(
            "Distinct rows", SHARE, "Distinct texts per row, among as many rows as samples"
        ),
        "corpus_length": Meaning("Row length", NOT_NEGATIVE, "Mean length of those rows, in words"),
        "corpus_self_bleu": Meaning(
            "Self-BLEU of rows", SCORE, "BLEU-4 of each of those rows against the others"
        ),
    },
    "transfer": {
        "transfer_accuracy": Meaning(
            "Wanted label",
            SHARE,
            "Share of moved codes whose text is classified as the wanted label",
            "higher",
        ),
        "transfer_accuracy_unmoved": Meaning(
            "Wanted label, unmoved", SHARE, "Share of plain reconstructions classified as the wanted label"
        ),
        "transfer_classifier_accuracy": Meaning(
            "Classifier on sources", SHARE, "Accuracy of that classifier on the sources"
        ),
        "transfer_overlap": Meaning(
            "Word overlap", SHARE, "Word F1 of the moved code's text with its source", "higher"
        ),
        "transfer_overlap_unmoved": Meaning(
            "Word overlap, unmoved", SHARE, "Word F1 of the plain reconstruction with its source"
        ),
        "transfer_overlap_other": Meaning(
            "Word overlap by chance",
            SHARE,
            "Word F1 of the moved code's text with another source",
            role="background",
        ),
    },
    "map": {
        "map_variance": Meaning(
            "Variance on the map", SHARE, "Share of the codes' variance that the map's two axes hold"
        )
    },
    "prior": {
        "prior_kl": Meaning(
            "KL to the prior",
            NOT_NEGATIVE,
            "KL from a Gaussian fitted to the aggregate posterior to the prior, in nats",
            "lower",
        ),
        "prior_kl_floor": Meaning(
            "Floor of that KL", NOT_NEGATIVE, "That KL for as many samples of the prior itself"
        ),
        "prior_mmd": Meaning(
            "Squared MMD",
            ANY,
            "Squared maximum mean discrepancy between the aggregate posterior and the prior",
            "lower",
        ),
        "prior_mmd_floor": Meaning(
            "Floor of that MMD", ANY, "That discrepancy for as many samples of the prior itself"
        ),
    },
    "disentanglement": {
        "mig": Meaning(
            "MIG", SHARE, "Mutual information gap, averaged over first word, length and label", "higher"
        ),
        "dci_disentanglement": Meaning(
            "DCI disentanglement", SHARE, "How far each dimension serves one factor", "higher"
        ),
        "dci_completeness": Meaning(
            "DCI completeness", SHARE, "How far each factor sits in one dimension", "higher"
        ),
        "dci_informativeness": Meaning(
            "DCI informativeness", SHARE, "Mean accuracy of a random forest on the factors"
        ),
        "dci_majority": Meaning(
            "Majority accuracy", SHARE, "Mean accuracy of always answering each factor's commonest value"
        ),
    },
}
TOOLS = {
    "interpolate": Tool(
        "Texts between two sentences, and how smoothly they change.", ("text", "steps", *DECODING)
    ),
    "traverse": Tool("Sweep one dimension at a time.", ("text", "dimension", "count", "steps", *DECODING)),
    "arithmetic": Tool("Decode A - B + C, or sums of two sentences' codes.", ("text", *DECODING)),
    "neighbours": Tool("The documents with the nearest codes.", ("text", "count", "use")),
    "sample": Tool("Texts from the prior.", ("count", "decode", "beam_width")),
    "transfer": Tool(
        "Change the label by an attribute vector.", ("text", "to", "strength", "count", *DECODING)
    ),
    "map": Tool("The codes in two dimensions, by label, first word and length.", ("method", "use", "out")),
    "prior": Tool("How far the aggregate posterior is from the prior.", ()),
    "disentanglement": Tool("MIG and DCI over the label, the first word and the length.", ("use",)),
}


@dataclass(frozen=True)
class Request:
    tool: Literal[*TOOLS] | None = None  # type: ignore[valid-type]  # None runs every tool that has metrics
    steps: Annotated[Whole, Field(ge=3, le=100), Help("N", "Points on each line, with both ends.")] = 7
    count: Annotated[Whole, Field(ge=1, le=1000), Help("N", "How many to show.")] = 5
    dimension: Annotated[
        tuple[Annotated[Whole, Field(ge=0)], ...],
        Repeated,
        Help("N", "A dimension, from 0; repeat for more.", default="the most active"),
    ] = ()
    to: Annotated[Name | None, Help("LABEL", "The wanted label.", default="the one after each row's own")] = (
        None
    )
    strength: Annotated[
        float, Field(ge=-1000, le=1000), Help("X", "How many times the attribute vector is added.")
    ] = 1.0
    method: Annotated[Literal["pca", "tsne"], Help("pca|tsne", "How codes are projected.")] = "pca"


class Explore(Probe[Details, Request]):
    name = "explore"
    question = "What lies between and around codes?"
    rank = 140
    needs = (needs.live, needs.latent, needs.encoder)
    settings = (*DECODING, "text")
    defaults = {"use": "mu"}  # noise would hide what a small move does
    text_replaces_corpus = False
    tools = TOOLS
    details = Details
    options = Request
    metrics = {name: meaning for own in METRICS_BY_TOOL.values() for name, meaning in own.items()}

    def in_report(self, run: Run, evaluated: Split) -> bool:
        return False

    def compared_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        shown_only = ("tool", "count", "dimension", "method")
        return {name: x for name, x in super().compared_settings(settings).items() if name not in shown_only}


PROBE = Explore()
