import numpy as np
import pytest
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer

from vaeprobe.corpus.generated_paraphrases import generated_paraphrases
from vaeprobe.probe.paraphrase.scores import bleu, rouge

ROWS = generated_paraphrases(test=400)["test"].rows
REFERENCES = [[text.split() for text in row.references] for row in ROWS]


def shortened(words):
    return [row.text.split()[:words] for row in ROWS]


@pytest.mark.parametrize("words", [20, 7])  # without and with a brevity penalty
def test_bleu_is_sacrebleus_also_with_uneven_references_and_empty_outputs(words):
    outputs = [[], ["the"], *shortened(words)[2:]]
    references = [own[: 1 + at % 2] for at, own in enumerate(REFERENCES)]
    streams = [[" ".join(own[at]) if at < len(own) else None for own in references] for at in (0, 1)]
    for order, estimate in bleu(outputs, references).items():
        theirs = sacrebleu.BLEU(tokenize="none", smooth_method="none", max_ngram_order=order, force=True)
        assert estimate.value == pytest.approx(
            theirs.corpus_score(list(map(" ".join, outputs)), streams).score
        )
        assert estimate.per_document.mean() == pytest.approx(estimate.value)


def test_bleus_interval_agrees_with_sacrebleus_bootstrap():
    outputs = shortened(8)
    streams = [[row.references[at] for row in ROWS] for at in (0, 1)]
    theirs = sacrebleu.BLEU(tokenize="none", force=True).corpus_score(
        list(map(" ".join, outputs)), streams, 1000
    )
    ours = bleu(outputs, REFERENCES)[4]
    assert (ours.high - ours.low) / 2 == pytest.approx(theirs._ci, rel=0.12)


def test_bleu_without_a_match_is_zero_and_claims_no_interval():
    scores = bleu([["a", "b"], []], [[["b", "a"]], [["c"]]])
    assert scores[1].value == pytest.approx(100 * np.exp(1 - 3 / 2))
    assert (scores[2].value, scores[2].low, scores[4].value) == (0, None, 0)


def test_rouge_is_that_of_rouge_score():
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"])
    cases = [(row.text, row.references) for row in ROWS[:100]]
    cases += [
        ("", ["a b"]),
        ("?", ["!"]),
        ("The U.S. isn't far_off, the the", ["the u s is n't far off", "THE"]),
    ]
    for output, references in cases:
        theirs = scorer.score_multi(references, output)
        ours = rouge(output.split(), [text.split() for text in references]).max(0)
        assert ours == pytest.approx([100 * score.fmeasure for score in theirs.values()])


def test_rouge_gives_each_reference_its_row_of_kinds():
    scores = rouge(["a", "b", "c", "d"], [["c", "d", "a", "b"], ["a", "x"]])
    assert scores == pytest.approx(np.array([[100, 200 / 3, 50], [100 / 3, 0, 100 / 3]]))


def test_rouge_counts_letters_beyond_ascii():
    assert rouge(["кот", "спит"], [["Кот", "ест"]]).tolist() == [[50, 0, 50]]


def test_rouge_keeps_a_words_vowel_signs():
    book, scribe, good = "किताब", "कातिब", "अच्छी"  # the first two differ only in those
    assert rouge([good, book], [[good, scribe]])[0].tolist() == [50, 0, 50]
