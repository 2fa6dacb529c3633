import torch
from torch.nn import functional

from vaeprobe.training.cross_entropy import summed_cross_entropy


def test_loss_and_gradients_equal_autograds():
    torch.manual_seed(0)
    output = torch.nn.Linear(7, 30, bias=False).double()
    features = (20 * torch.randn(50, 7, dtype=torch.double)).requires_grad_()
    targets, real = torch.randint(30, (50,)), torch.rand(50) < 0.8
    plain = functional.cross_entropy(output(features)[real], targets[real], reduction="sum")
    fused = summed_cross_entropy(output, features, targets, real)
    torch.testing.assert_close(fused, plain)
    gradients = (torch.autograd.grad(loss / 3, [features, output.weight]) for loss in (fused, plain))
    torch.testing.assert_close(*gradients)
