"""A model that can only encode and generate. This one keeps a text's first letter and its length.

probe memorization --adapter examples/adapters/black_box.py:BlackBox --data sentences.txt
"""

import torch

from vaeprobe.protocols import ModelInfo, Posterior


class BlackBox:
    info = ModelInfo(prior=None)

    def encode(self, texts):
        return Posterior(torch.tensor([[ord(text[0]), len(text.split())] for text in texts]).float())

    def generate(self, z, sources):
        return [" ".join([chr(max(letter, 33))] * length) for letter, length in z.round().long().tolist()]
