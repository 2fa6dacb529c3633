import random

import pytest
import torch
from scipy.stats import kstest

from tests.support.toys import CoinModel
from vaeprobe import END, Corpus, Document, Tokens, TokenSpace
from vaeprobe.engine import noise
from vaeprobe.engine.batching import batches, map_batches
from vaeprobe.engine.scoring import MAX_LOGITS, by_word, score


def test_batches_cover_every_row_once_longest_first_within_the_budget():
    lengths = random.Random(0).choices([0, 1, 2, 5, 9, 40, 700], k=2000)
    found = list(batches(lengths, 500))
    order = [index for batch in found for index in batch]
    assert sorted(order) == list(range(2000))
    assert [max(lengths[i], 1) for i in order] == sorted((max(n, 1) for n in lengths), reverse=True)
    assert all(len(batch) == 1 or len(batch) * lengths[batch[0]] <= 500 for batch in found)


def test_running_out_of_memory_shrinks_the_batches_for_good():
    failures = []

    def work(batch):
        if len(batch) > 10:
            failures.append(len(batch))
            raise torch.OutOfMemoryError
        return batch

    assert [i for _, done in map_batches(work, [4] * 640, 256) for i in done] == list(range(640))
    assert failures == [64, 32, 16]


def test_a_large_vocabulary_makes_batches_smaller():
    class Wide(CoinModel):
        token_space = TokenSpace(250_000)

        def score(self, z, targets):
            assert targets.ids.numel() * 250_000 <= MAX_LOGITS
            return super().score(z, targets)

    texts, z = ["heads tails heads", "tails"], torch.linspace(-1, 1, 1000).view(2, 500, 1)
    tokens = [Wide().tokenize(text) for text in texts]
    losses = score(Wide(), tokens, texts, z)
    assert losses[0, 0].tolist() == pytest.approx([2.3026, 0.1054, 2.3026], abs=1e-4)
    assert losses[1, -1].tolist() == pytest.approx([2.3026, 0, 0], abs=1e-4)


def test_a_words_loss_is_the_sum_over_its_subwords():
    tokens = Tokens(["so", "unkind"], [5, 6, 7, 2], [0, 1, 1, END])
    assert by_word(torch.tensor([1.0, 2.0, 4.0, 8.0, 99.0]), tokens).tolist() == [1, 6, 8]


def draws(documents, seed=0, split="test"):
    rows = Corpus.of(**{split: documents})[split].rows
    values = noise.normal(noise.streams(rows, seed, "z"), (3,))
    return {(row.text, row.label, *value) for row, value in zip(rows, values.tolist(), strict=True)}


def test_noise_belongs_to_the_document():
    documents = [Document("a", "x"), Document("b", "x"), Document("a", "y"), Document("a", "x")]
    assert len(draws(documents)) == 4  # duplicates differ
    assert draws(documents) == draws(documents[::-1])
    assert draws(documents[1:2]) < draws(documents)
    assert not draws(documents) & (draws(documents, seed=1) | draws(documents, split="valid"))


def test_noise_is_standard_normal_and_independent():
    rows = Corpus.of(test=[str(number) for number in range(20_000)])["test"].rows
    values = torch.cat([noise.normal(noise.streams(rows, seed, "z"), (3,)) for seed in (0, 1)], dim=1)
    assert kstest(values.flatten(), "norm").pvalue > 0.001
    torch.testing.assert_close(values.T.corrcoef(), torch.eye(6).double(), atol=0.03, rtol=0)


def test_losses_over_a_vocabulary_of_several_tiles_and_chunks():
    from vaeprobe.reference_models.inference import target_losses

    torch.manual_seed(0)
    output, features, targets = (
        torch.nn.Linear(4, 9000),
        9 * torch.randn(300, 4),
        torch.randint(9000, (300, 2)),
    )
    expected = -output(features).log_softmax(1).gather(1, targets)
    torch.testing.assert_close(target_losses(output, features, targets), expected, atol=1e-4, rtol=1e-5)
