"""The metrics of `probe paraphrase`."""

from vaeprobe.results.names import ANY, SCORE, SHARE, SIGNED_SCORE, Declared

_QUALITY: dict[str, Declared] = {
    **{f"bleu{order}": (SCORE, f"Corpus BLEU-{order} against the references") for order in (1, 2, 3, 4)},
    **{f"rouge{kind}": (SCORE, f"ROUGE-{kind} F1 against the best reference") for kind in "12L"},
    **{f"rouge{kind}_mean": (SCORE, f"ROUGE-{kind} F1, averaged over the references") for kind in "12L"},
    "source_bleu4": (SCORE, "BLEU-4 against the source; lower is more rewording"),
    "ibleu": ((-20, 80), "0.8 times BLEU-4 against the references, less 0.2 times BLEU-4 against the source"),
}
_BAG = {
    "bag_precision": (SHARE, "Share of bag words that are content words of a reference"),
    "bag_recall": (SHARE, "Share of the references' content words that are in the bag"),
}
_EDITS = {
    "add": "writes all words added to the bag",
    "remove": "drops all words removed from the bag",
    "replace": "drops all replaced words and writes all new ones",
}
_NAMES: dict[str, Declared] = {
    **_QUALITY,
    **{
        f"copy_{name}": (values, f"{meaning}, for a copy of the source")
        for name, (values, meaning) in _QUALITY.items()
    },
    "bleu4_over_copy": (SIGNED_SCORE, "BLEU-4 less that of a copy of the source"),
    "unchanged": (SHARE, "Share of outputs that equal their source"),
    "new_words": (SHARE, "Share of output words that are not in the source"),
    **_BAG,
    **{
        f"copy_{name}": (values, f"{meaning}, with the source's content words as the bag")
        for name, (values, meaning) in _BAG.items()
    },
    "bag_recall_new": (
        SHARE,
        "Share of the references' content words beyond the source's that are in the bag",
    ),
    "bag_use": (SHARE, "Share of output words that are in the bag"),
    "bag_written": (SHARE, "Share of bag words that are in the output"),
    "samples_differ": (SHARE, "Share of pairs of latent samples whose outputs differ"),
    "samples_bleu4": (SCORE, "BLEU-4 between the outputs of two latent samples; lower is more varied"),
    "samples_bag_overlap": (SHARE, "Share of a sampled bag's words that a second sample has too"),
    **{
        f"follows_{edit}_{count}": (SHARE, f"How often the output {meaning}, in edits of {count}")
        for edit, meaning in _EDITS.items()
        for count in (1, 2, 3)
    },
    "swap_changed": (SHARE, "Share of outputs that change when given another sentence's bag"),
    "swap_bleu4_drop": (SIGNED_SCORE, "BLEU-4 lost with another sentence's bag"),
    "swap_loss": (ANY, "Nats lost on the first reference with another sentence's bag"),
}

METRICS = {f"paraphrase.{name}": declared for name, declared in _NAMES.items()}
