"""The metrics of the probes from Bosc & Vincent (2020)."""

from math import inf

from vaeprobe.results.names import ANY, LOOSE_SHARE, NOT_NEGATIVE, SCORE, SHARE, SIGNED_SHARE, Declared

_MATCHES = {"first_word": "first word", "length": "length", "exact": "whole text"}
_SSL = {
    "z": (SHARE, "Macro F1 of the label from z"),
    "mu": (SHARE, "Macro F1 of the label from μ"),
    "gap": (SIGNED_SHARE, "F1 from μ less F1 from z"),
}

METRICS: dict[str, Declared] = {
    **{
        f"memorization.{name}": (SHARE, f"Share of reconstructions with the source's {what}")
        for name, what in _MATCHES.items()
    },
    **{
        f"memorization.{name}_other": (
            SHARE,
            f"Share of other documents' reconstructions with the source's {what}",
        )
        for name, what in _MATCHES.items()
    },
    "memorization.first_word_label_only": (
        SHARE,
        "Share of sources that start with their label's commonest first word",
    ),
    "memorization.length_label_only": (SHARE, "Share of sources that have their label's commonest length"),
    "memorization.empty": (SHARE, "Share of empty reconstructions"),
    "memorization.distinct": (SHARE, "Distinct reconstructions per row"),
    "memorization.source_length": (NOT_NEGATIVE, "Mean length of the sources, in words"),
    "memorization.output_length": (NOT_NEGATIVE, "Mean length of the reconstructions, in words"),
    "position.first_word_gain": (ANY, "Nats that the latent saves on the first word"),
    "position.end_gain": (ANY, "Nats that the latent saves on the last word and the end token"),
    "position.total_gain": (ANY, "Nats that the latent saves on a document"),
    "position.total_loss": (NOT_NEGATIVE, "Reconstruction loss of a document, in nats"),
    "position.edge_excess": (LOOSE_SHARE, "How far the gain leans to the edges: 0 is even, 1 is only there"),
    "position.budget_opening": (LOOSE_SHARE, "Share of the gain on the first three words"),
    "position.budget_length": (LOOSE_SHARE, "Share of the gain on the last word and the end token"),
    "position.budget_rest": (LOOSE_SHARE, "Share of the gain on all other words"),
    "position.effective_samples": ((1, inf), "Effective samples behind the own marginal, per prefix"),
    **{
        f"ssl.{use}.f1_{regime}": (
            values,
            f"{what}, with {'all labels' if regime == 'all' else f'{regime} labels a class'}",
        )
        for use, (values, what) in _SSL.items()
        for regime in (5, 50, 500, 5000, "all")
    },
    "ssl.chance": (SHARE, "The macro F1 of guessing each class equally often on these labels"),
    "pooling.components": (NOT_NEGATIVE, "Number of pooled components"),
    "pooling.start_token_components": (
        NOT_NEGATIVE,
        "Components that peak on the start token in over 80% of rows",
    ),
    "pooling.fixed_components": (
        NOT_NEGATIVE,
        "Components that peak at one other position, counted from the start",
    ),
    "pooling.fixed_from_end": (
        NOT_NEGATIVE,
        "Components that peak on the end token or one word, counted from the end",
    ),
    "agreement.f1": (SHARE, "Macro F1 of the classifier on the reconstructions, against the sources' labels"),
    "agreement.classifier_f1": (SHARE, "Macro F1 of the classifier on the sources: the ceiling"),
    "agreement.f1_other": (
        SHARE,
        "Macro F1 of the classifier on other documents' reconstructions: the floor",
    ),
    "likelihood.rate": (NOT_NEGATIVE, "KL divergence from the posterior to the prior, in nats a document"),
    "likelihood.reconstruction": (NOT_NEGATIVE, "Reconstruction loss, in nats a document"),
    "likelihood.elbo_nll": (NOT_NEGATIVE, "Negative ELBO: rate plus reconstruction loss"),
    "likelihood.iw_nll": (
        NOT_NEGATIVE,
        "Importance-weighted bound on the negative log-likelihood, in nats a document",
    ),
    "likelihood.iw_ppl": ((1, inf), "Perplexity per token from that bound"),
    "likelihood.iw_ppl_word": ((1, inf), "Perplexity per word from that bound"),
    "likelihood.iw_effective_samples": ((1, inf), "Median effective samples behind that bound"),
    "likelihood.active_units": (NOT_NEGATIVE, "Dimensions whose mean has a variance above 0.01"),
    "likelihood.mutual_information": (NOT_NEGATIVE, "Mutual information of text and z, in nats"),
    "likelihood.mutual_information_ceiling": (NOT_NEGATIVE, "log N, which that estimate cannot exceed"),
    "dataset.f1_all_words": (SHARE, "Macro F1 of a bag-of-words classifier"),
    "dataset.f1_first_three": (SHARE, "Macro F1 of a bag-of-words classifier on the first three words"),
    "dataset.f1_ratio": ((0, 2), "F1 on the first three words over F1 on all words"),
    "dataset.label_entropy": (NOT_NEGATIVE, "Entropy of the training labels, in nats"),
    "dataset.mean_length": (NOT_NEGATIVE, "Mean length of the evaluated rows, in words"),
    "dataset.train_overlap": (SHARE, "Share of evaluated rows whose text is also a training row"),
    "samples.distinct": (SHARE, "Distinct reconstructions per row"),
    "samples.distinct_sources": (SHARE, "Distinct sources per row"),
    "samples.self_bleu": (SCORE, "BLEU-4 of each reconstruction against the others; lower is more varied"),
    "samples.self_bleu_sources": (SCORE, "BLEU-4 of each source against the others"),
}
