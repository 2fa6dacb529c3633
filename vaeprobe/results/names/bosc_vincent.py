"""The metrics of the probes from Bosc & Vincent (2020)."""

_MATCHES = {"first_word": "first word", "length": "length", "exact": "whole text"}
_SSL = {
    "z": "Macro F1 of the label from z",
    "mu": "Macro F1 of the label from μ",
    "gap": "F1 from μ less F1 from z",
}

METRICS = {
    **{
        f"memorization.{name}": f"Share of reconstructions with the source's {what}"
        for name, what in _MATCHES.items()
    },
    **{
        f"memorization.{name}_other": f"Share of other documents' reconstructions with the source's {what}"
        for name, what in _MATCHES.items()
    },
    "memorization.first_word_label_only": "Share of sources that start with their label's commonest first word",
    "memorization.length_label_only": "Share of sources that have their label's commonest length",
    "memorization.empty": "Share of empty reconstructions",
    "memorization.distinct": "Distinct reconstructions per row",
    "memorization.source_length": "Mean length of the sources, in words",
    "memorization.output_length": "Mean length of the reconstructions, in words",
    "position.first_word_gain": "Nats that the latent saves on the first word",
    "position.end_gain": "Nats that the latent saves on the last word and the end token",
    "position.total_gain": "Nats that the latent saves on a document",
    "position.total_loss": "Reconstruction loss of a document, in nats",
    "position.edge_excess": "How far the gain leans to the edges: 0 is even, 1 is only there",
    "position.budget_opening": "Share of the gain on the first three words",
    "position.budget_length": "Share of the gain on the last word and the end token",
    "position.budget_rest": "Share of the gain on all other words",
    "position.effective_samples": "Effective samples behind the own marginal, per prefix",
    **{
        f"ssl.{use}.f1_{regime}": f"{what}, with {'all labels' if regime == 'all' else f'{regime} labels a class'}"
        for use, what in _SSL.items()
        for regime in (5, 50, 500, 5000, "all")
    },
    "ssl.chance": "The macro F1 that guessing can reach: 1 over the number of classes",
    "pooling.components": "Number of pooled components",
    "pooling.start_token_components": "Components that peak on the start token in over 80% of rows",
    "pooling.fixed_components": "Components that peak at one other position, counted from the start",
    "pooling.fixed_from_end": "Components that peak on the end token or one word, counted from the end",
    "agreement.f1": "Macro F1 of the classifier on the reconstructions, against the sources' labels",
    "agreement.classifier_f1": "Macro F1 of the classifier on the sources: the ceiling",
    "agreement.f1_other": "Macro F1 of the classifier on other documents' reconstructions: the floor",
    "likelihood.rate": "KL divergence from the posterior to the prior, in nats a document",
    "likelihood.reconstruction": "Reconstruction loss, in nats a document",
    "likelihood.elbo_nll": "Negative ELBO: rate plus reconstruction loss",
    "likelihood.iw_nll": "Importance-weighted bound on the negative log-likelihood, in nats a document",
    "likelihood.iw_ppl": "Perplexity per token from that bound",
    "likelihood.iw_ppl_word": "Perplexity per word from that bound",
    "likelihood.iw_effective_samples": "Median effective samples behind that bound",
    "likelihood.active_units": "Dimensions whose mean has a variance above 0.01",
    "likelihood.mutual_information": "Mutual information of text and z, in nats",
    "likelihood.mutual_information_ceiling": "log N, which that estimate cannot exceed",
    "dataset.f1_all_words": "Macro F1 of a bag-of-words classifier",
    "dataset.f1_first_three": "Macro F1 of a bag-of-words classifier on the first three words",
    "dataset.f1_ratio": "F1 on the first three words over F1 on all words",
    "dataset.label_entropy": "Entropy of the training labels, in nats",
    "dataset.mean_length": "Mean length of the evaluated rows, in words",
    "dataset.train_overlap": "Share of evaluated rows whose text is also a training row",
    "samples.distinct": "Distinct reconstructions per row",
    "samples.distinct_sources": "Distinct sources per row",
    "samples.self_bleu": "BLEU-4 of each reconstruction against the others; lower is more varied",
    "samples.self_bleu_sources": "BLEU-4 of each source against the others",
}
