"""The metrics of `probe budget`."""

METRICS = {
    "budget.total": "Nats that the latent saves on a document",
    "budget.label": "Nats of the total that tell the label",
    "budget.opening": "Nats of the total that tell the first three words, beyond the label",
    "budget.length": "Nats of the total that tell the length, beyond the label and the opening",
    "budget.rest": "Nats of the total that tell anything else",
    "budget.removed": "The total over the baseline's loss: 1 for a latent that holds the whole text",
    "budget.local_excess": "How far the gain leans to the opening and the length: 0 is even, 1 is only there",
    "budget.gross_excess": "The local excess if the opening keeps the label's and the topic's nats",
    "budget.peak_excess": "The excess of the run of three later words where it is highest",
}
