"""The metrics of `probe paraphrase`."""

_QUALITY = {
    **{f"bleu{order}": f"Corpus BLEU-{order} against the references" for order in (1, 2, 3, 4)},
    **{f"rouge{kind}": f"ROUGE-{kind} F1 against the best reference" for kind in "12L"},
    **{f"rouge{kind}_mean": f"ROUGE-{kind} F1, averaged over the references" for kind in "12L"},
    "source_bleu4": "BLEU-4 against the source; lower is more rewording",
    "ibleu": "0.8 times BLEU-4 against the references, less 0.2 times BLEU-4 against the source",
}
_BAG = {
    "bag_precision": "Share of bag words that are content words of a reference",
    "bag_recall": "Share of the references' content words that are in the bag",
}
_EDITS = {
    "add": "writes all words added to the bag",
    "remove": "drops all words removed from the bag",
    "replace": "drops all replaced words and writes all new ones",
}
_NAMES = {
    **_QUALITY,
    **{f"copy_{name}": f"{meaning}, for a copy of the source" for name, meaning in _QUALITY.items()},
    "bleu4_over_copy": "BLEU-4 less that of a copy of the source",
    "unchanged": "Share of outputs that equal their source",
    "new_words": "Share of output words that are not in the source",
    **_BAG,
    **{
        f"copy_{name}": f"{meaning}, with the source's content words as the bag"
        for name, meaning in _BAG.items()
    },
    "bag_recall_new": "Share of the references' content words beyond the source's that are in the bag",
    "bag_use": "Share of output words that are in the bag",
    "bag_written": "Share of bag words that are in the output",
    "samples_differ": "Share of pairs of latent samples whose outputs differ",
    "samples_bleu4": "BLEU-4 between the outputs of two latent samples; lower is more varied",
    "samples_bag_overlap": "Share of a sampled bag's words that a second sample has too",
    **{
        f"follows_{edit}_{count}": f"How often the output {meaning}, in edits of {count}"
        for edit, meaning in _EDITS.items()
        for count in (1, 2, 3)
    },
    "swap_changed": "Share of outputs that change when given another sentence's bag",
    "swap_bleu4_drop": "BLEU-4 lost with another sentence's bag",
    "swap_loss": "Nats lost on the first reference with another sentence's bag",
}

METRICS = {f"paraphrase.{name}": meaning for name, meaning in _NAMES.items()}
