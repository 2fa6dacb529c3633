import pytest
import torch
from concept_erasure import LeaceEraser
from torch.nn.functional import one_hot

from tests.support.codes import Signs, corpus
from vaeprobe import CannotRunError, Corpus, Posterior, explore
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import planted
from vaeprobe.probe.explore.erasure import Whitening, concept_basis

SETTINGS = {"data": generated_corpus(train=1500, valid=0, test=150), "decode": "greedy"}
CONCEPTS = ("first_word", "length", "label")


class Bystanders:
    """z holds all three concepts and 24 dimensions of noise, but the decoder reads only one concept."""

    def __init__(self, used):
        self.models = [planted(name) for name in (used, *(name for name in CONCEPTS if name != used))]
        self.reader = reader = self.models[0]
        self.token_space, self.tokenize, self.detokenize = (
            reader.token_space,
            reader.tokenize,
            reader.detokenize,
        )
        self.start, self.step, self.score = reader.start, reader.step, reader.score

    def encode(self, texts):
        parts, idle = [model.encode(texts) for model in self.models], torch.zeros(len(texts), 24)
        return Posterior(
            *(torch.cat([*(vars(x)[name] for x in parts), idle], 1) for name in ("mean", "logvar"))
        )


@pytest.mark.parametrize("constant", [False, True])
def test_the_eraser_is_that_of_the_concept_erasure_package(constant):
    random = torch.Generator().manual_seed(0)
    classes = torch.randint(4, (900,), generator=random)
    noise, centres, mixing = (torch.randn(rows, 10, generator=random).double() for rows in (900, 4, 10))
    values = (noise + centres[classes]) @ mixing + 5
    if constant:
        values[:, 3] = 2
    known, held_out = values[:600], values[600:]
    theirs = LeaceEraser.fit(known, one_hot(classes[:600]), shrinkage=False, constrain_cov_trace=False)
    whitening = Whitening.fit(known)
    basis = concept_basis(whitening(known), classes[:600])
    assert basis.shape[1] == 3
    torch.testing.assert_close(whitening.without(held_out, basis), theirs(held_out))
    assert not torch.allclose(theirs(held_out), held_out, atol=0.1)


def test_classes_that_z_does_not_hold_take_no_direction():
    random = torch.Generator().manual_seed(0)
    values = torch.randn(2000, 16, generator=random).double()
    assert (
        concept_basis(Whitening.fit(values)(values), torch.randint(60, (2000,), generator=random)).shape[1]
        == 0
    )


@pytest.mark.parametrize("used", CONCEPTS)
def test_only_what_the_decoder_reads_has_an_effect(used):
    run = explore.erase(Bystanders(used), **SETTINGS).runs[0]
    for name in CONCEPTS:
        effect = run.metrics[f"explore.erase_{name}_effect"]
        assert run.details["explore"]["erase"]["concepts"][name]["rank"] >= 1
        assert effect.low > 0.15 if name == used else effect.low <= 0 <= effect.high
    assert run.value(f"explore.erase_{used}_loss") > run.value(f"explore.erase_{used}_loss_random")


def test_the_first_word_is_erased_from_its_own_slot():
    data = corpus(100, lengths=(4, 8, 12), training=1000)
    run = explore.erase(Signs(told_length=True), data=data).runs[0]
    assert run.value("explore.erase_first_word_unerased") == 1
    assert run.value("explore.erase_first_word") < 0.2 < 0.9 < run.value("explore.erase_first_word_random")
    example = run.details["explore"]["erase"]["concepts"]["first_word"]
    assert example["rank"] == 4 and example["erased"].split()[1:] == example["source"].split()[1:]
    assert "told the length" in run.skipped["explore.erase_length"]
    with pytest.raises(CannotRunError, match="no labels"):
        explore.erase(Signs(), data=data, concept="label")


def test_a_concept_that_fills_z_has_no_control():
    with pytest.raises(CannotRunError, match="takes up all of z"):
        explore.erase(Signs(), data=corpus(50, lengths=(1,), training=400), concept="first_word")


def test_one_code_for_all_texts_is_refused():
    with pytest.raises(CannotRunError, match="same code"):
        explore.erase(Signs(), data=Corpus.of(train=["a b"] * 100, test=["a b"] * 5))
