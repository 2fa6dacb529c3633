"""A full adapter: probe doctor char.pt --adapter examples/adapters/char_adapter.py:CharAdapter"""

import torch
from char_vae import ALPHABET, BOS, EOS, UNK, CharVae, to_ids
from torch.nn import functional

from vaeprobe.protocols import END, Posterior, Tokens, TokenSpace


class CharAdapter:
    token_space = TokenSpace(size=len(ALPHABET), start_id=BOS, end_id=EOS, unknown_id=UNK)

    def __init__(self, checkpoint):
        self.model = CharVae().eval()
        self.model.load_state_dict(torch.load(checkpoint, map_location="cpu", weights_only=True))

    def tokenize(self, text):
        words = text.lower().split()
        spelled = " ".join(words)
        word_index = [
            spelled.count(" ", 0, at + 1) for at in range(len(spelled))
        ]  # a space joins the next word
        return Tokens(words, [*to_ids(spelled), EOS], [*word_index, END])

    def encode(self, texts):
        return Posterior(*self.model.posterior([self.tokenize(text).ids for text in texts]))

    def score(self, z, targets):
        inputs = functional.pad(targets.ids[:, :-1], (1, 0), value=BOS)
        logits, _ = self.model.write(self.model.first_state(z), inputs)
        return functional.cross_entropy(logits.transpose(1, 2), targets.ids, reduction="none")

    def start(self, z, sources):
        return self.model.first_state(z)

    def step(self, state, tokens):
        logits, state = self.model.write(state, tokens[:, None])
        return logits[:, 0], state

    def detokenize(self, ids):
        return "".join(ALPHABET[index] for index in ids)
