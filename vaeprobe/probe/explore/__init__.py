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
from vaeprobe.results.metrics import ANY, NOT_NEGATIVE, SCORE, SHARE, SIGNED_SHARE, Meaning, background
from vaeprobe.settings import Name
from vaeprobe.settings.options import Help, Repeated, Whole

CONCEPTS = {"first_word": "first word", "length": "length", "label": "label"}
ERASURE_METRICS = {
    name: {
        f"erase_{name}": Meaning(
            f"Same {what}, erased", SHARE, note=f"Share of texts with their source's {what}"
        ),
        f"erase_{name}_random": Meaning(f"Same {what}, random subspace erased", SHARE),
        f"erase_{name}_unerased": Meaning(f"Same {what}, nothing erased", SHARE),
        f"erase_{name}_effect": Meaning(
            f"Effect of erasing the {what}",
            SIGNED_SHARE,
            note="The share after a random erasure, less that after its own",
        ),
        f"erase_{name}_loss": Meaning(f"Nats added by erasing the {what}", ANY),
        f"erase_{name}_loss_random": Meaning(f"Nats added by a random erasure of the {what}'s rank", ANY),
    }
    for name, what in CONCEPTS.items()
}
METRICS_BY_TOOL = {
    "interpolate": {
        "smoothness": Meaning("Smoothness", SHARE, "higher", note="Direct distance over distance travelled"),
        "smoothness_unrelated": Meaning("Smoothness with other paths' texts between the ends", SHARE),
        "largest_step": Meaning("Largest step", SHARE, "lower", note="As a share of the distance travelled"),
        "path_distinct": Meaning("Distinct texts a path", NOT_NEGATIVE),
    },
    "neighbours": {
        f"{prefix}_{name}": Meaning(f"{pairs} with the same {name.replace('_', ' ')}", SHARE)
        for prefix, pairs in (("neighbour", "Neighbours"), ("random", "Random pairs"))
        for name in ("label", "first_word", "length")
    },
    "sample": {
        "sample_distinct": Meaning("Distinct samples of the prior", SHARE, "higher"),
        "sample_length": Meaning("Words in a sample", NOT_NEGATIVE),
        "sample_self_bleu": Meaning("Self-BLEU of the samples", SCORE, "lower"),
        "corpus_distinct": Meaning("Distinct rows, among as many", SHARE),
        "corpus_length": Meaning("Words in one of those rows", NOT_NEGATIVE),
        "corpus_self_bleu": Meaning("Self-BLEU of those rows", SCORE),
    },
    "transfer": {
        "transfer_accuracy": Meaning("Moved codes that get the wanted label", SHARE, "higher"),
        "transfer_accuracy_unmoved": Meaning("Unmoved codes that get the wanted label", SHARE),
        "transfer_classifier_accuracy": Meaning("The classifier's accuracy on the sources", SHARE),
        "transfer_overlap": Meaning("Word overlap with the source", SHARE, "higher", note="An F1"),
        "transfer_overlap_unmoved": Meaning("Word overlap of the unmoved code's text", SHARE),
        "transfer_overlap_other": background("Word overlap with another source", SHARE),
    },
    "erase": {name: meaning for own in ERASURE_METRICS.values() for name, meaning in own.items()},
    "map": {"map_variance": Meaning("Variance on the map's two axes", SHARE)},
    "prior": {
        "prior_kl": Meaning("KL of a Gaussian fitted to all z from the prior", NOT_NEGATIVE, "lower"),
        "prior_kl_floor": Meaning("That KL for samples of the prior itself", NOT_NEGATIVE),
        "prior_mmd": Meaning("Squared MMD of all z from the prior", ANY, "lower"),
        "prior_mmd_floor": Meaning("That MMD for samples of the prior itself", ANY),
    },
    "disentanglement": {
        "mig": Meaning("MIG", SHARE, "higher", note="The mutual information gap"),
        "dci_disentanglement": Meaning("DCI disentanglement", SHARE, "higher", note="One factor a dimension"),
        "dci_completeness": Meaning("DCI completeness", SHARE, "higher", note="One dimension a factor"),
        "dci_informativeness": Meaning("DCI informativeness", SHARE, note="A random forest's accuracy"),
        "dci_majority": Meaning("Accuracy of each factor's commonest value", SHARE),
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
    "erase": Tool(
        "Erase the first word, the length or the label from z, and decode.", ("concept", *DECODING)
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
    concept: Annotated[
        tuple[Literal["first_word", "length", "label"], ...],
        Repeated,
        Help("first_word|length|label", "What to erase; repeat for more.", default="each in turn"),
    ] = ()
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
        shown_only = ("tool", "count", "dimension", "method", "concept")
        return {name: x for name, x in super().compared_settings(settings).items() if name not in shown_only}


PROBE = Explore()
