"""Running an LSTM under autocast."""

from typing import cast

import torch
from torch import Tensor, nn

State = tuple[Tensor, Tensor]


def run_lstm(lstm: nn.LSTM, inputs: Tensor, state: State | None = None) -> Tensor:
    """Its states. On a GPU it stays in float32: whichever type autocast is given, cuDNN's recurrent layers get
    float16, whose gradients underflow without a loss scaler."""
    if inputs.device.type == "cpu":
        return cast(Tensor, lstm(inputs, state)[0])
    with torch.autocast(inputs.device.type, enabled=False):
        return cast(Tensor, lstm(inputs.float(), state and (state[0].float(), state[1].float()))[0])
