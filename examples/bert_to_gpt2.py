"""Stands for your own model: DistilBERT reads a text, and DistilGPT-2 writes it back after a prefix made of z.

python bert_to_gpt2.py train.tsv [STEPS]    # writes bridge.pt, which holds only the two layers that are trained
"""

import random
import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

ENCODER, DECODER = "distilbert/distilbert-base-uncased", "distilbert/distilgpt2"
IGNORED = -100


class BertToGpt2(nn.Module):
    def __init__(self, encoder=ENCODER, decoder=DECODER, latent=16, slots=4):
        super().__init__()
        self.bert = AutoModel.from_pretrained(encoder).requires_grad_(False)
        self.gpt2 = AutoModelForCausalLM.from_pretrained(decoder).requires_grad_(False)
        self.to_posterior = nn.Linear(self.bert.config.hidden_size, 2 * latent)
        self.to_prefix = nn.Sequential(
            nn.Linear(latent, slots * self.gpt2.config.n_embd), nn.Unflatten(1, (slots, -1))
        )

    def embeddings(self, z, ids):
        return torch.cat([0.1 * self.to_prefix(z), self.gpt2.get_input_embeddings()(ids)], dim=1)

    def forward(self, input_ids, attention_mask, decoder_input_ids, decoder_attention_mask):
        first = self.bert(input_ids, attention_mask=attention_mask).last_hidden_state[:, 0]
        mean, logvar = self.to_posterior(first).chunk(2, dim=1)
        embeddings = self.embeddings(mean + (logvar / 2).exp() * torch.randn_like(mean), decoder_input_ids)
        words = decoder_input_ids.masked_fill(decoder_attention_mask == 0, IGNORED)[:, 1:]
        labels = functional.pad(words, (embeddings.shape[1] - words.shape[1], 0), value=IGNORED)
        loss = self.gpt2(inputs_embeds=embeddings, labels=labels).loss * (words != IGNORED).sum() / len(words)
        return loss, (mean**2 + logvar.exp() - logvar - 1).sum(1).mean() / 2


def train(model, texts, steps):
    reader, writer = (AutoTokenizer.from_pretrained(part.name_or_path) for part in (model.bert, model.gpt2))
    writer.pad_token = edge = writer.eos_token
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    optimizer = torch.optim.Adam(trained.values(), 1e-2)
    for _ in range(steps):
        batch = random.sample(texts, 8)
        read = reader(batch, padding=True, return_tensors="pt")
        written = writer([edge + text + edge for text in batch], padding=True, return_tensors="pt")
        loss, kl = model(read.input_ids, read.attention_mask, written.input_ids, written.attention_mask)
        optimizer.zero_grad()
        (loss + kl.clamp(min=8)).backward()
        optimizer.step()
    return {name: weight.detach() for name, weight in trained.items()}


if __name__ == "__main__":
    random.seed(0)
    torch.manual_seed(0)
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    steps = int(sys.argv[2]) if sys.argv[2:] else 40
    torch.save(train(BertToGpt2(), [line.split("\t")[-1] for line in lines], steps), "bridge.pt")
