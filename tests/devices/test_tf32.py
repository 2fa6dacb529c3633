import subprocess
import sys

import torch

# In a process of its own, since not every mix of torch's two sets of switches can be undone.
SCRIPT = """
import torch
from vaeprobe.engine.devices import true_float32, without_cudnn

cudnn = torch.backends.cudnn
torch.set_float32_matmul_precision("medium")
with true_float32():
    assert not cudnn.allow_tf32 and not torch.backends.cuda.matmul.allow_tf32
    with cudnn.flags(enabled=False):
        pass
    assert not cudnn.allow_tf32
assert cudnn.allow_tf32 and torch.get_float32_matmul_precision() == "medium"
"""
NEWER = """
switches = [torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn, torch.backends.mkldnn.matmul, torch.backends.mkldnn.rnn]
for switch in switches:
    switch.fp32_precision = "none"
for before, after in (("tf32", "ieee"), ("ieee", "tf32")):
    torch.backends.fp32_precision = before
    with true_float32(), without_cudnn():
        assert {switch.fp32_precision for switch in switches} == {"ieee"} and not cudnn.enabled
    assert {switch.fp32_precision for switch in switches} == {before} and cudnn.enabled
    torch.backends.fp32_precision = after
    assert {switch.fp32_precision for switch in switches} == {after}

torch.backends.fp32_precision = "ieee"
import vaeprobe
assert vaeprobe.saliency("ref:LSTM-max-LSTM", limit=2).flat()

cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = "ieee", "tf32"
with true_float32():
    assert cudnn.rnn.fp32_precision == torch.backends.cuda.matmul.fp32_precision == "ieee"
assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision) == ("ieee", "tf32")
"""


def test_tf32_is_off_within_and_the_users_choice_is_back_afterwards():
    subprocess.run(
        [sys.executable, "-c", SCRIPT + NEWER * hasattr(torch.backends, "fp32_precision")], check=True
    )
