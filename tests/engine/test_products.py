import copy

import pytest
import torch
from torch.nn import functional

from vaeprobe.reference_models.products import Product, product
from vaeprobe.study.classifiers import mlp


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bf16", 0.01), ("int8", 0.02)])
@pytest.mark.parametrize("rows", [1, 7, 600])
def test_a_large_product_is_torchs_and_can_be_copied(precision, tolerance, rows):
    torch.manual_seed(0)
    features, weight, bias = torch.randn(rows, 130).tanh(), torch.randn(1100, 130), torch.randn(1100)
    exact = functional.linear(features.double(), weight.double(), bias.double())
    layer = Product(weight, bias, precision)
    for found in (layer(features), copy.deepcopy(layer)(features)):
        assert (found - exact).norm() < tolerance * exact.norm()


def test_a_product_takes_strided_weights_and_features_of_any_shape():
    torch.manual_seed(0)
    features, weight = torch.randn(5, 4, 130).transpose(0, 1), torch.randn(130, 1100)
    torch.testing.assert_close(product(features, weight.T), features @ weight, atol=1e-4, rtol=1e-4)


def test_the_classifiers_gradients_are_autograds():
    torch.manual_seed(0)
    layers = [torch.randn(shape, requires_grad=True) for shape in ((6, 4), (6,), (3, 6), (3,))]
    inputs, targets = torch.randn(20, 4), torch.randint(3, (20,))
    logits = functional.linear(functional.linear(inputs, *layers[:2]).relu(), *layers[2:])
    expected = torch.autograd.grad(functional.cross_entropy(logits, targets), layers)
    torch.testing.assert_close(
        mlp._gradients([each.detach() for each in layers], inputs, targets), list(expected)
    )
