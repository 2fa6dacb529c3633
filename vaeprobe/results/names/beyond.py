"""The metrics of `content`, `saliency` and `explore`."""

from vaeprobe.results.names import ANY, LOOSE_SHARE, NOT_NEGATIVE, SCORE, SHARE, SIGNED_SHARE, Declared

CONTENT_TARGETS = {
    "first_word": "the first word",
    "length": "the length",
    "last_word": "the last word",
    "bag": "a random word after the first",
    "label": "the label",
}
CONTENT_MEASURES = {
    "lower_bound": (ANY, "Lower bound on the nats that z tells about {}"),
    "ceiling": (NOT_NEGATIVE, "Nats that a perfect classifier would tell about {}"),
    "share": (LOOSE_SHARE, "Lower bound over ceiling, for {}"),
    "accuracy": (SHARE, "Accuracy of a classifier of z on {}"),
    "control": (ANY, "Nats found in the control task for {}"),
    "control_accuracy": (SHARE, "Accuracy in the control task for {}"),
}
LABEL_LEFT = {
    "content.label_left": (ANY, "Nats that z adds about the label to the first three words and the length"),
    "content.label_left_ceiling": (
        NOT_NEGATIVE,
        "Nats of the label that the first three words and the length leave open",
    ),
    "content.label_left_control": (
        ANY,
        "Nats that z adds when the words after the third are another document's",
    ),
    "content.label_left_accuracy": (
        SHARE,
        "Accuracy on the label from z, the first three words and the length",
    ),
    "content.label_left_opening_accuracy": (
        SHARE,
        "Accuracy on the label from the first three words and the length",
    ),
    "content.label_left_control_accuracy": (
        SHARE,
        "Accuracy on the label when z is that of the control's texts",
    ),
}

SALIENCY_MEASURES = {
    "shift": "the posterior's shift under replaced words",
    "input": "the gradient of z's norm by the word embeddings",
    "output": "the gradient of the words' losses by z",
    "even": "a measure that is the same at every word",
}
SALIENCY_PLACES = {"first_word": "the first word", "last_word": "the last word"}

_SAME = {"first_word": "first word", "length": "length", "label": "label"}
EXPLORE: dict[str, dict[str, Declared]] = {
    "interpolate": {
        "smoothness": (SHARE, "Distance between a path's two ends over the distance that its texts travel"),
        "smoothness_unrelated": (SHARE, "Smoothness with other paths' texts between the ends"),
        "largest_step": (SHARE, "Share of the distance travelled that is in each path's largest step"),
        "path_distinct": (NOT_NEGATIVE, "Distinct texts on a path"),
    },
    "traverse": {},
    "arithmetic": {},
    "neighbours": {
        **{
            f"neighbour_{name}": (SHARE, f"Share of nearest neighbours with the same {what}")
            for name, what in _SAME.items()
        },
        **{
            f"random_{name}": (SHARE, f"Share of random pairs with the same {what}")
            for name, what in _SAME.items()
        },
    },
    "sample": {
        "sample_distinct": (SHARE, "Distinct texts per sample from the prior"),
        "sample_length": (NOT_NEGATIVE, "Mean length of the samples, in words"),
        "sample_self_bleu": (SCORE, "BLEU-4 of each sample against the others"),
        "corpus_distinct": (SHARE, "Distinct texts per row, among as many rows as samples"),
        "corpus_length": (NOT_NEGATIVE, "Mean length of those rows, in words"),
        "corpus_self_bleu": (SCORE, "BLEU-4 of each of those rows against the others"),
    },
    "transfer": {
        "transfer_accuracy": (SHARE, "Share of moved codes whose text is classified as the wanted label"),
        "transfer_accuracy_unmoved": (SHARE, "Share of plain reconstructions classified as the wanted label"),
        "transfer_classifier_accuracy": (SHARE, "Accuracy of that classifier on the sources"),
        "transfer_overlap": (SHARE, "Word F1 of the moved code's text with its source"),
        "transfer_overlap_unmoved": (SHARE, "Word F1 of the plain reconstruction with its source"),
        "transfer_overlap_other": (SHARE, "Word F1 of the moved code's text with another source"),
    },
    "map": {"map_variance": (SHARE, "Share of the codes' variance that the map's two axes hold")},
    "prior": {
        "prior_kl": (
            NOT_NEGATIVE,
            "KL from a Gaussian fitted to the aggregate posterior to the prior, in nats",
        ),
        "prior_kl_floor": (NOT_NEGATIVE, "That KL for as many samples of the prior itself"),
        "prior_mmd": (ANY, "Squared maximum mean discrepancy between the aggregate posterior and the prior"),
        "prior_mmd_floor": (ANY, "That discrepancy for as many samples of the prior itself"),
    },
    "disentanglement": {
        "mig": (SHARE, "Mutual information gap, averaged over first word, length and label"),
        "dci_disentanglement": (SHARE, "How far each dimension serves one factor"),
        "dci_completeness": (SHARE, "How far each factor sits in one dimension"),
        "dci_informativeness": (SHARE, "Mean accuracy of a random forest on the factors"),
        "dci_majority": (SHARE, "Mean accuracy of always answering each factor's commonest value"),
    },
}

METRICS: dict[str, Declared] = {
    **{
        f"content.{target}_{measure}": (values, meaning.format(what))
        for target, what in CONTENT_TARGETS.items()
        for measure, (values, meaning) in CONTENT_MEASURES.items()
    },
    **LABEL_LEFT,
    "content.edge_share": (
        LOOSE_SHARE,
        "Lower bound over ceiling, for the first word and the length together",
    ),
    "content.inner_share": (
        LOOSE_SHARE,
        "The same for the bag of words, or for words 4 to 10 if that is higher",
    ),
    "content.edge_lean": (
        SIGNED_SHARE,
        "How far z leans to the first word and the length: 0 is even, 1 is only those",
    ),
    "content.upper_bound": (NOT_NEGATIVE, "The rate: all that z tells about a document cannot exceed it"),
    **{
        f"saliency.{measure}_{place}": (SHARE, f"Share on {where} of {what}")
        for measure, what in SALIENCY_MEASURES.items()
        for place, where in SALIENCY_PLACES.items()
    },
    "saliency.word_distance": (NOT_NEGATIVE, "How far one replaced word moves the posterior, on average"),
    "saliency.document_distance": (NOT_NEGATIVE, "How far apart two documents' posteriors are, on average"),
    **{f"explore.{name}": declared for names in EXPLORE.values() for name, declared in names.items()},
}
