import pytest
import torch

from vaeprobe.adapters.wrapping import convention


@pytest.fixture(autouse=True)
def seeded_and_short(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(convention, "LONGEST_TRIED", 24)
