import numpy as np
import pytest
import sacrebleu
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import vaeprobe
from vaeprobe import Corpus, Document, InputError, Posterior
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.study.classifiers.pretrained import map_labels
from vaeprobe.study.words import self_bleu


class Scripted:
    """Writes a given output for each source, found from z."""

    def __init__(self, outputs):
        self.sources, self.outputs = list(outputs), [*outputs.values(), "other"]

    def encode(self, texts):
        return Posterior(
            torch.tensor([[self.sources.index(t) if t in self.sources else -1.0] for t in texts]).float()
        )

    def generate(self, z, sources):
        return [self.outputs[int(index)] for index in z[:, 0]]


def test_memorization_counted_by_hand():
    outputs = {"a b c": "a b c", "a d": "a e f", "g h": "i h", "g j k l": ""}
    train = [
        Document(text, label)
        for label, text in [("x", "a q"), ("x", "a r"), ("x", "s t u"), ("y", "v w x y")]
    ]
    test = [Document(text, label) for text, label in zip(outputs, "xxyy", strict=True)]
    run = vaeprobe.memorization(Scripted(outputs), data=Corpus.of(train=train, test=test)).runs[0]
    expected = {
        "first_word": 0.5,
        "length": 0.5,
        "exact": 0.25,
        "empty": 0.25,
        "output_length": 2,
        "exact_other": 0,
    }
    expected |= {"first_word_label_only": 0.5, "length_label_only": 0.5}
    assert {name: run.value(f"memorization.{name}") for name in expected} == expected
    assert run.series["memorization.word_match"] == [0.5, 0.5, 0.5, 0]


@pytest.mark.parametrize("count", [2, 40])
def test_self_bleu_equals_sacrebleu(count):
    texts = [document.text for document in generated_corpus(0, 0, count)["test"].documents]
    texts += [texts[0] + " so so so", "so so"]
    others = [texts[shift:] + texts[:shift] for shift in range(1, len(texts))]
    expected = sacrebleu.corpus_bleu(texts, others, tokenize="none", smooth_method="none", force=True).score
    assert self_bleu([text.split() for text in texts]) == pytest.approx(expected)
    assert 5 < expected < 95


@pytest.mark.parametrize("classes", [2, 3])
def test_the_stored_classifier_predicts_as_scikit_learn(classes):
    generated = generated_corpus(600, 0, 300)
    splits = {
        name: [Document(text, str(len(text.split()[2]) % classes)) for text, *_ in generated[name].documents]
        for name in ("train", "test")
    }
    (train, labels, _), (test, truth, _) = (zip(*documents, strict=True) for documents in splits.values())
    vectoriser = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]")
    model = LogisticRegression(C=10, max_iter=300).fit(vectoriser.fit_transform(train), labels)
    expected = f1_score(truth, model.predict(vectoriser.transform(test)), average="macro")
    for _ in ("trained", "from the cache"):
        assert vaeprobe.dataset(Corpus.of(**splits)).runs[0].value("dataset.f1_all_words") == pytest.approx(
            expected, abs=0.004
        )


@pytest.mark.parametrize(
    ("names", "classes", "given", "expected"),
    [
        (["NEGATIVE", "POSITIVE"], ["0", "1"], {}, ["0", "1"]),
        (["POSITIVE", "NEGATIVE"], ["neg", "pos"], {}, ["pos", "neg"]),
        (["LABEL_0", "LABEL_1", "LABEL_2"], ["0", "1", "2"], {}, ["0", "1", "2"]),
        (["Sports", "World"], ["sports", "world"], {}, ["sports", "world"]),
        (["bad", "poor", "good"], ["n", "p"], {"bad": "n", "poor": "n", "good": "p"}, ["n", "n", "p"]),
    ],
)
def test_label_mapping(names, classes, given, expected):
    assert map_labels(names, classes, given) == dict(zip(names, expected, strict=True))


@pytest.mark.parametrize("classes", [["1", "2"], ["cats", "dogs"], ["0", "1", "2"]])
def test_labels_are_never_mapped_by_order_alone(classes):
    with pytest.raises(InputError, match="--label-map"):
        map_labels(["NEGATIVE", "POSITIVE"], classes, {})


@pytest.mark.hub
def test_a_hub_classifier_with_its_labels_mapped():
    sources = {
        "the soup was wonderful .": "1",
        "i adore this little shop .": "1",
        "a dreadful , dirty room .": "0",
    }
    sources["the worst service in town ."] = "0"
    outputs = dict(zip(sources, ["lovely .", "awful .", "terrible .", "horrible ."], strict=True))
    data = [Document(*pair) for pair in sources.items()]
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    run = vaeprobe.agreement(Scripted(outputs), data=data, classifier=name).runs[0]
    assert run.value("agreement.classifier_f1") == 1
    assert run.details["agreement"]["confusion"] == [[2, 0], [1, 1]]
    assert run.value("agreement.f1") == pytest.approx(np.mean([0.8, 2 / 3]))
    with pytest.raises(InputError, match="no trained classification head"):
        vaeprobe.agreement(Scripted(outputs), data=data, classifier="distilbert/distilbert-base-uncased")
