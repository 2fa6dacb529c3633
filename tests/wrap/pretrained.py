"""VAEs of a tiny BERT and a tiny decoder, with a tokenizer each.

`logits(z, fed)` is the decoder on one text, where `fed` is the start token and the words.
"""

import torch
from torch import nn
from torch.nn import functional as F
from transformers.modeling_outputs import BaseModelOutput

from tests.adapters import tiny_transformers as tiny

Z, SLOTS = 4, 3


class Prefix(nn.Module):
    """It cuts the prefix off the logits, and returns them."""

    tokenizer = staticmethod(tiny.gpt2_tokenizer)

    def __init__(self, encoder=None, decoder=None):
        super().__init__()
        self.encoder, self.decoder = encoder or tiny.bert(), decoder or self.new_decoder()
        self.to_posterior, self.from_z = nn.Linear(tiny.WIDTH, 2 * Z), nn.Linear(Z, SLOTS * tiny.WIDTH)

    def new_decoder(self):
        return tiny.gpt2()

    def posterior(self, input_ids, attention_mask):
        return self.to_posterior(self.encoder(input_ids, attention_mask=attention_mask)[0][:, 0]).chunk(2, 1)

    def slots(self, z):
        return self.from_z(z).view(len(z), SLOTS, -1)

    def prefixed(self, z, ids):
        return torch.cat([self.slots(z), self.decoder.get_input_embeddings()(ids)], 1)

    def logits(self, z, fed):
        return self.decoder(inputs_embeds=self.prefixed(z, fed)).logits[:, SLOTS:]

    def decode(self, z, ids, mask):
        return self.logits(z, ids[:, :-1])

    def forward(self, input_ids, attention_mask, decoder_input_ids, decoder_attention_mask):
        mean, logvar = self.posterior(input_ids, attention_mask)
        z = mean + torch.randn_like(mean) * (logvar / 2).exp()
        return self.decode(z, decoder_input_ids, decoder_attention_mask), (
            mean**2 + logvar.exp() - logvar
        ).sum()


class PrefixWithLabels(Prefix):
    """The library shifts and scores. The start token is no target."""

    def new_decoder(self):
        return tiny.llama()

    def decode(self, z, ids, mask):
        labels = F.pad(ids.masked_fill(mask == 0, -100)[:, 1:], (SLOTS + 1, 0), value=-100)
        return self.decoder(
            inputs_embeds=self.prefixed(z, ids),
            attention_mask=F.pad(mask, (SLOTS, 0), value=1),
            labels=labels,
        ).loss


class PrefixAsStart(Prefix):
    """The prefix's last step predicts the first word."""

    def logits(self, z, fed):
        return self.decoder(inputs_embeds=self.prefixed(z, fed[:, 1:])).logits[:, SLOTS - 1 :]

    def decode(self, z, ids, mask):
        labels = F.pad(ids.masked_fill(mask == 0, -100), (SLOTS, 0), value=-100)
        return self.decoder(inputs_embeds=self.prefixed(z, ids), labels=labels).loss


class PrefixLeftIn(Prefix):
    def decode(self, z, ids, mask):
        return self.decoder(inputs_embeds=self.prefixed(z, ids)).logits


class Added(Prefix):
    def logits(self, z, fed):
        return self.decoder(inputs_embeds=self.decoder.transformer.wte(fed) + self.slots(z)[:, :1]).logits


class CrossAttention(Prefix):
    def new_decoder(self):
        return tiny.gpt2(add_cross_attention=True)

    def logits(self, z, fed):
        return self.decoder(fed, encoder_hidden_states=self.slots(z)).logits


class T5Memory(Prefix):
    tokenizer = staticmethod(tiny.t5_tokenizer)

    def new_decoder(self):
        return tiny.t5()

    def logits(self, z, fed):
        return self.decoder(encoder_outputs=BaseModelOutput(self.slots(z)), decoder_input_ids=fed).logits

    def decode(self, z, ids, mask):
        return self.decoder(
            encoder_outputs=BaseModelOutput(self.slots(z)), labels=ids.masked_fill(mask == 0, -100)
        ).loss
