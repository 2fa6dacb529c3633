"""Training any encoder against a unigram decoder: the first phase of Bosc & Vincent's PreUni."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, count

import numpy as np
import torch
from torch import Tensor, nn

from vaeprobe.protocols import Prior
from vaeprobe.reference_models.config import VaeConfig
from vaeprobe.reference_models.decoders import UnigramDecoder
from vaeprobe.training.examples import Examples, Ragged
from vaeprobe.training.objective import floored, kl_to_prior, unigram_loss
from vaeprobe.utils.errors import InputError

DECODER_SIZE, DECODER_LEARNING_RATE = 128, 0.005
WARM_UP, COOL_DOWN = 0.05, 1 / 3  # shares of the steps
CLIPPED_NORM = 5.0


def unigram_steps(
    posterior: Callable[[list[int]], Sequence[Tensor]],
    learning_rates: Mapping[nn.Parameter, float],
    targets: Sequence[Sequence[int]],
    prior: Prior,
    *,
    rate: float,
    steps: int,
    batch_size: int,
) -> Iterator[Tensor]:
    """Each step yields the batch's KL, and the nats by which z betters the tokens' frequencies, as means.

    `posterior` takes the numbers of rows of `targets`. Weights that it does not reach get no gradient.
    """
    first = posterior([0])[0]
    device = str(first.device)
    # The decoder has only the tokens that occur, and starts from their frequencies.
    tokens, counts = np.unique(np.fromiter(chain.from_iterable(targets), np.int64), return_counts=True)
    ids = Ragged([tokens.searchsorted(row).tolist() for row in targets], device)
    examples = Examples({"ids": ids}, ids.lengths, device)
    frequencies = torch.tensor(np.log(counts / counts.sum()), dtype=torch.float32).to(device)
    config = VaeConfig(
        vocabulary_size=len(tokens), latent_size=first.numel(), decoder_size=DECODER_SIZE, output_bias=True
    )
    decoder = UnigramDecoder(config).to(device)
    decoder.output.bias.data.copy_(frequencies)
    centre, width = (torch.as_tensor(part).detach().to(first) for part in (prior.mean, prior.logvar))

    rates = {**learning_rates, **dict.fromkeys(decoder.parameters(), DECODER_LEARNING_RATE)}
    optimizer = torch.optim.Adam([{"params": [weight], "lr": own} for weight, own in rates.items()])
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(1, (step + 1) / steps / WARM_UP, (1 - step / steps) / COOL_DOWN)
    )
    epochs = (examples.groups(batch_size, int(torch.randint(2**31, ()))) for _ in count())
    for step, group in zip(range(steps), chain.from_iterable(epochs), strict=False):
        ((batch, _),) = examples.batches([group])
        mean, logvar = posterior(group.tolist())
        # In units of the prior, which is then N(0, I).
        mean, logvar = ((mean - centre) * (-width / 2).exp()).flatten(1), (logvar - width).flatten(1)
        z = mean + (logvar / 2).exp() * torch.randn_like(mean)
        real = torch.arange(batch["ids"].shape[1], device=device) < batch["ids_lengths"][:, None]
        reconstruction, kl = unigram_loss(decoder, z, batch["ids"], real), kl_to_prior(mean, logvar)
        optimizer.zero_grad()
        (reconstruction + floored(kl, rate).mean()).backward()
        for weight in rates:
            if weight.grad is not None and weight.grad.is_sparse:  # Adam takes no sparse embedding's
                weight.grad = weight.grad.to_dense()
        if not nn.utils.clip_grad_norm_(list(rates), CLIPPED_NORM).isfinite():
            raise InputError(f"Pretraining diverged at step {step + 1}.", "Lower learning_rate.")
        optimizer.step()
        schedule.step()
        without_z = -(frequencies[batch["ids"]] * real).sum() / len(group)
        yield torch.stack([kl.sum(1).mean(), without_z - reconstruction]).detach()
