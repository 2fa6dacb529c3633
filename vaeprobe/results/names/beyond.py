"""The metrics of `content`, `saliency` and `explore`."""

CONTENT_TARGETS = {
    "first_word": "the first word",
    "length": "the length",
    "last_word": "the last word",
    "bag": "a random word after the first",
    "label": "the label",
}
CONTENT_MEASURES = {
    "lower_bound": "Lower bound on the nats that z tells about {}",
    "ceiling": "Nats that a perfect classifier would tell about {}",
    "share": "Lower bound over ceiling, for {}",
    "accuracy": "Accuracy of a classifier of z on {}",
    "control": "Nats found in the control task for {}",
    "control_accuracy": "Accuracy in the control task for {}",
}
LABEL_LEFT = {
    "content.label_left": "Nats that z adds about the label to the first three words and the length",
    "content.label_left_ceiling": "Nats of the label that the first three words and the length leave open",
    "content.label_left_control": "Nats that z adds when the words after the third are another document's",
    "content.label_left_accuracy": "Accuracy on the label from z, the first three words and the length",
    "content.label_left_opening_accuracy": "Accuracy on the label from the first three words and the length",
    "content.label_left_control_accuracy": "Accuracy on the label when z is that of the control's texts",
}

SALIENCY_MEASURES = {
    "shift": "the posterior's shift under replaced words",
    "input": "the gradient of z's norm by the word embeddings",
    "output": "the gradient of the words' losses by z",
    "even": "a measure that is the same at every word",
}
SALIENCY_PLACES = {"first_word": "the first word", "last_word": "the last word"}

_SAME = {"first_word": "first word", "length": "length", "label": "label"}
EXPLORE = {
    "interpolate": {
        "smoothness": "Distance between a path's two ends over the distance that its texts travel",
        "smoothness_unrelated": "Smoothness with other paths' texts between the ends",
        "largest_step": "Share of the distance travelled that is in each path's largest step",
        "path_distinct": "Distinct texts on a path",
    },
    "traverse": {},
    "arithmetic": {},
    "neighbours": {
        **{
            f"neighbour_{name}": f"Share of nearest neighbours with the same {what}"
            for name, what in _SAME.items()
        },
        **{f"random_{name}": f"Share of random pairs with the same {what}" for name, what in _SAME.items()},
    },
    "sample": {
        "sample_distinct": "Distinct texts per sample from the prior",
        "sample_length": "Mean length of the samples, in words",
        "sample_self_bleu": "BLEU-4 of each sample against the others",
        "corpus_distinct": "Distinct texts per row, among as many rows as samples",
        "corpus_length": "Mean length of those rows, in words",
        "corpus_self_bleu": "BLEU-4 of each of those rows against the others",
    },
    "transfer": {
        "transfer_accuracy": "Share of moved codes whose text is classified as the wanted label",
        "transfer_accuracy_unmoved": "Share of plain reconstructions classified as the wanted label",
        "transfer_classifier_accuracy": "Accuracy of that classifier on the sources",
        "transfer_overlap": "Word F1 of the moved code's text with its source",
        "transfer_overlap_unmoved": "Word F1 of the plain reconstruction with its source",
        "transfer_overlap_other": "Word F1 of the moved code's text with another source",
    },
    "map": {"map_variance": "Share of the codes' variance that the map's two axes hold"},
    "prior": {
        "prior_kl": "KL from a Gaussian fitted to the aggregate posterior to the prior, in nats",
        "prior_kl_floor": "That KL for as many samples of the prior itself",
        "prior_mmd": "Squared maximum mean discrepancy between the aggregate posterior and the prior",
        "prior_mmd_floor": "That discrepancy for as many samples of the prior itself",
    },
    "disentanglement": {
        "mig": "Mutual information gap, averaged over first word, length and label",
        "dci_disentanglement": "How far each dimension serves one factor",
        "dci_completeness": "How far each factor sits in one dimension",
        "dci_informativeness": "Mean accuracy of a random forest on the factors",
        "dci_majority": "Mean accuracy of always answering each factor's commonest value",
    },
}

METRICS = {
    **{
        f"content.{target}_{measure}": meaning.format(what)
        for target, what in CONTENT_TARGETS.items()
        for measure, meaning in CONTENT_MEASURES.items()
    },
    **LABEL_LEFT,
    "content.edge_share": "Lower bound over ceiling, for the first word and the length together",
    "content.inner_share": "The same for the bag of words, or for words 4 to 10 if that is higher",
    "content.edge_lean": "How far z leans to the first word and the length: 0 is even, 1 is only those",
    "content.upper_bound": "The rate: all that z tells about a document cannot exceed it",
    **{
        f"saliency.{measure}_{place}": f"Share on {where} of {what}"
        for measure, what in SALIENCY_MEASURES.items()
        for place, where in SALIENCY_PLACES.items()
    },
    "saliency.word_distance": "How far one replaced word moves the posterior, on average",
    "saliency.document_distance": "How far apart two documents' posteriors are, on average",
    **{f"explore.{name}": meaning for names in EXPLORE.values() for name, meaning in names.items()},
}
