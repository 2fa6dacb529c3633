"""DistilBERT and DistilGPT-2, joined by a latent that enters as a prefix of four embeddings.

    probe doctor bridge.pt --adapter examples/adapters/bert_gpt2.py:load

bridge.pt holds the two trained matrices, `head.*` and `prefix.*`.
"""

import torch
from torch import nn
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from vaeprobe.adapters.transformer import LatentDecoder, PooledEncoder, TransformerAdapter
from vaeprobe.protocols import ModelInfo

ENCODER, DECODER = "distilbert/distilbert-base-uncased", "distilbert/distilgpt2"


def new_bridge(latent_size=32, width=768):
    return nn.ModuleDict(
        {"head": nn.Linear(width, 2 * latent_size), "prefix": nn.Linear(latent_size, 4 * width)}
    )


def load(checkpoint, device="cpu"):
    bridge = new_bridge()
    bridge.load_state_dict(torch.load(checkpoint, map_location="cpu", weights_only=True))
    return TransformerAdapter(
        PooledEncoder(
            AutoModel.from_pretrained(ENCODER), AutoTokenizer.from_pretrained(ENCODER), bridge.head
        ),
        LatentDecoder(
            AutoModelForCausalLM.from_pretrained(DECODER),
            AutoTokenizer.from_pretrained(DECODER),
            prefix=bridge.prefix,
        ),
        ModelInfo(device=device),
    )
