"""The metrics of `probe budget`."""

from vaeprobe.results.names import ANY, LOOSE_SHARE, NOT_NEGATIVE, Declared

METRICS: dict[str, Declared] = {
    "budget.total": (ANY, "Nats that the latent saves on a document"),
    "budget.label": (NOT_NEGATIVE, "Nats of the total that tell the label"),
    "budget.opening": (ANY, "Nats that tell the first three words, beyond the label and the topic"),
    "budget.length": (NOT_NEGATIVE, "Nats that tell the length, beyond the label and the opening"),
    "budget.rest": (ANY, "Nats of the total that tell anything else"),
    "budget.removed": (LOOSE_SHARE, "The total over the baseline's loss: 1 if z holds the whole text"),
    "budget.local_excess": (LOOSE_SHARE, "How far the gain leans to the opening and the length: 0 to 1"),
    "budget.gross_excess": (LOOSE_SHARE, "The local excess if the opening keeps the label and the topic"),
    "budget.peak_excess": (LOOSE_SHARE, "The excess of the three later words where it is highest"),
}
