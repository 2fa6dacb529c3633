import pytest
import torch
from torch.nn import functional

from vaeprobe.training.cross_entropy import summed_cross_entropy


@pytest.mark.parametrize("bias", [False, True])
def test_loss_and_gradients_equal_autograds(bias):
    torch.manual_seed(0)
    output = torch.nn.Linear(7, 30, bias=bias).double()
    features = (20 * torch.randn(50, 7, dtype=torch.double)).requires_grad_()
    targets, real = torch.randint(30, (50,)), torch.rand(50) < 0.8
    plain = functional.cross_entropy(output(features)[real], targets[real], reduction="sum")
    fused = summed_cross_entropy(output, features, targets, real)
    torch.testing.assert_close(fused, plain)
    gradients = (torch.autograd.grad(loss / 3, [features, *output.parameters()]) for loss in (fused, plain))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(("kind", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_narrower_floats_follow_the_exact_gradients(kind, tolerance):
    torch.manual_seed(0)
    output, features = torch.nn.Linear(16, 300, bias=False), torch.randn(90, 16, requires_grad=True)
    targets, real = torch.randint(300, (90,)), torch.ones(90, dtype=torch.bool)
    exact = functional.cross_entropy(output(features).double(), targets, reduction="sum")
    with torch.autocast("cpu", torch.bfloat16, enabled=kind is torch.bfloat16):
        fused = summed_cross_entropy(output, features, targets, real)
    assert fused.item() == pytest.approx(exact.item(), rel=tolerance)
    ours, theirs = (torch.autograd.grad(loss, [features, output.weight]) for loss in (fused, exact))
    assert all((a - b).norm() < tolerance * b.norm() for a, b in zip(ours, theirs, strict=True))
