"""A VAE of pretrained parts, built as Optimus is: MiniLM reads a text, and DistilGPT-2 writes it back from z.

python minilm_to_gpt2.py train.tsv [STEPS]    # writes minilm.pt, which holds only the weights that are trained
"""

import random
import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer, DynamicCache

ENCODER, DECODER = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
FREE_NATS, BATCH_SIZE, IGNORED = 8, 32, -100


class MiniLmToGpt2(nn.Module):
    """To spare a CPU, only the encoder's top two layers and the decoder's biases and norms are tuned."""

    def __init__(self, pooling="first", latent=16):
        super().__init__()
        self.pooling = pooling
        self.minilm = AutoModel.from_pretrained(ENCODER, add_pooling_layer=False).requires_grad_(False)
        self.minilm.encoder.layer[-2:].requires_grad_(True)
        self.gpt2 = AutoModelForCausalLM.from_pretrained(DECODER, activation_function="gelu_pytorch_tanh")
        for weight in self.gpt2.parameters():
            weight.requires_grad_(weight.dim() == 1)
        config = self.gpt2.config
        self.to_posterior = nn.Linear(self.minilm.config.hidden_size, 2 * latent)
        self.to_embedding = nn.Linear(latent, config.n_embd)
        self.to_memory = nn.Linear(latent, config.n_layer * 2 * config.n_embd)

    def forward(self, input_ids, attention_mask, decoder_input_ids, decoder_attention_mask):
        mean, logvar = self.posterior(input_ids, attention_mask)
        states = self.states(mean + (logvar / 2).exp() * torch.randn_like(mean), decoder_input_ids[:, :-1])
        targets = decoder_input_ids.masked_fill(decoder_attention_mask == 0, IGNORED)[:, 1:]
        kl = (mean**2 + logvar.exp() - logvar - 1) / 2
        return self.reconstruction(states, targets) / len(targets), kl

    def posterior(self, ids, mask):
        states = self.minilm(ids, attention_mask=mask).last_hidden_state
        mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return self.to_posterior({"first": states[:, 0], "mean": mean}[self.pooling]).float().chunk(2, dim=1)

    def states(self, z, ids):
        """z is added to every input, and gives each layer one more key and value to attend to."""
        config, memory = self.gpt2.config, DynamicCache()
        slots = self.to_memory(z).view(len(z), config.n_layer, 2, config.n_head, 1, -1)
        for layer in range(config.n_layer):
            memory.update(slots[:, layer, 0], slots[:, layer, 1], layer)
        inputs = self.gpt2.transformer.wte(ids) + 0.03 * self.to_embedding(z)[:, None]
        places = torch.arange(ids.shape[1], device=ids.device)[None]
        return self.gpt2.transformer(
            None, memory, inputs_embeds=inputs, position_ids=places
        ).last_hidden_state

    def reconstruction(self, states, targets):
        return functional.cross_entropy(
            self.gpt2.lm_head(states).flatten(0, 1), targets.flatten(), reduction="sum"
        )


def tokenizers():
    return AutoTokenizer.from_pretrained(ENCODER), AutoTokenizer.from_pretrained(DECODER)


def batches(texts):
    """Texts of similar lengths share a batch, so that little of it is padding."""
    while True:
        pool = sorted(
            random.choices(texts, k=16 * BATCH_SIZE), key=lambda text: len(text) + 30 * random.random()
        )
        yield from random.sample([pool[at : at + BATCH_SIZE] for at in range(0, len(pool), BATCH_SIZE)], 16)


def train(model, texts, steps):
    reader, writer = tokenizers()
    writer.pad_token = edge = writer.eos_token
    bridges = [model.to_embedding, model.to_memory]
    rates = {model.minilm: 2e-4, model.to_posterior: 1e-3, model.gpt2: 1e-3} | dict.fromkeys(bridges, 1e-2)
    optimizer = torch.optim.Adam(
        [{"params": part.parameters(), "lr": lr} for part, lr in rates.items()], fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 3 * (1 - step / steps)))
    for _, batch in zip(range(steps), batches(texts), strict=False):
        read = reader(batch, padding=True, return_tensors="pt")
        written = writer([edge + text + edge for text in batch], padding=True, return_tensors="pt")
        loss, kl = model(read.input_ids, read.attention_mask, written.input_ids, written.attention_mask)
        optimizer.zero_grad()
        (loss + kl.sum(1).clamp(min=FREE_NATS).mean()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
        schedule.step()


if __name__ == "__main__":
    random.seed(0)
    torch.manual_seed(0)
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    model = MiniLmToGpt2()
    tuned = {name: weight.data for name, weight in model.named_parameters() if weight.requires_grad}
    train(model, [line.split("\t")[-1] for line in lines], int(sys.argv[2]) if sys.argv[2:] else 800)
    torch.save(tuned, "minilm.pt")
