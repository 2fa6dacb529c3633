import torch

from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import PeakedEncoder
from vaeprobe.protocols import why_not

TEXTS = [document.text for document in generated_corpus(test=500)["test"].documents]


def test_components_peak_where_they_are_said_to():
    encoder = PeakedEncoder()
    assert encoder.info.max_pooled and why_not(encoder, "states") is None
    states = encoder.states(TEXTS)
    words = torch.tensor([len(text.split()) for text in TEXTS])
    assert torch.equal(states.word_counts, words)
    maxima, steps = states.values.masked_fill(states.positions[..., None] < 0, -torch.inf).max(1)
    assert torch.equal(maxima, encoder.encode(TEXTS).mean)
    for place, peak in zip(encoder.peaks, states.positions.gather(1, steps).T, strict=True):
        if place == "moving":
            assert peak.bincount().max() < 0.5 * len(TEXTS)
            assert (words - peak).bincount().max() < 0.5 * len(TEXTS)
        else:
            assert (peak == {"start": 0, "word_1": 1, "word_2": 2, "end": words + 1}[place]).all()


def test_any_text_has_the_same_code_alone_and_in_a_batch():
    encoder, texts = PeakedEncoder(), ["", "well", "Ünknown wörds", "so " * 40, TEXTS[0]]
    together = encoder.encode(texts).mean
    assert together.isfinite().all()
    assert torch.equal(together, torch.cat([encoder.encode([text]).mean for text in texts]))
