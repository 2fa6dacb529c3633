import math
import subprocess
import sys
from collections import Counter, defaultdict

import pytest
from scipy.stats import chi2_contingency, entropy
from scipy.stats.contingency import crosstab

from vaeprobe.corpus.documents import hash64
from vaeprobe.corpus.generated import frames, generated_corpus
from vaeprobe.utils.errors import InputError


@pytest.fixture(scope="module")
def documents():
    return generated_corpus()["train"].documents


def test_the_output_is_the_one_the_bundled_weights_were_trained_on():
    corpus = generated_corpus()
    assert {
        name: (len(corpus[name]), hash64(ascii([d[:2] for d in corpus[name].documents])))
        for name in corpus.readers
    } == {
        "train": (20000, 8666478542204481308),
        "valid": (2000, 15935850483446927725),
        "test": (2000, 6535470519031086328),
    }


def test_seeds_and_splits_differ_and_a_small_split_begins_a_large_one(documents):
    small = generated_corpus(train=50, valid=0, test=50)
    assert small["train"].documents == documents[:50]
    assert "valid" not in small
    assert not set(small["test"].documents) & set(documents[:50])
    assert not set(generated_corpus(seed=1)["test"].documents[:50]) & set(small["test"].documents)


def test_a_negative_size_is_refused():
    with pytest.raises(InputError, match="valid split"):
        generated_corpus(valid=-1)


def test_sentences_are_varied(documents):
    sentences = [document.text.split() for document in documents]
    assert len(set(documents)) > 0.999 * len(documents)
    assert entropy(list(Counter(s[0] for s in sentences).values())) == pytest.approx(math.log(24), abs=0.01)
    assert entropy(list(Counter(map(len, sentences)).values())) == pytest.approx(math.log(9), abs=0.01)


@pytest.mark.parametrize(
    ("feature", "telling"),
    [(len, False), *((lambda words, i=i: words[i], i in (3, 5, 6)) for i in range(7))],
)
def test_only_later_words_tell_the_label(documents, feature, telling):
    table = crosstab([feature(d.text.split()) for d in documents], [d.label for d in documents]).count
    assert (chi2_contingency(table).pvalue < 0.001) == telling


def test_both_labels_have_the_same_openings_and_lengths():
    openings = defaultdict(Counter)
    for frame in frames():
        openings[frame.label][frame.choices[:3], len(frame.choices)] += 1
    assert openings["negative"] == openings["positive"]


def test_no_word_is_in_two_lists_at_one_position_and_no_two_frames_share_a_sentence():
    lists = defaultdict(set)
    for frame in frames():
        for position, words in enumerate(frame.choices):
            for word in words:
                lists[position, word].add(words)
    assert max(map(len, lists.values())) == 1
    assert len({frame.choices for frame in frames()}) == len(frames())


def test_generating_needs_no_torch():
    code = "import sys, vaeprobe.corpus.generated as g; g.generated_corpus()['test']; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "torch" not in modules.split()
