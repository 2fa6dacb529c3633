"""Tiny random checkpoints in each family's format, and each family's maths for one sentence at a time."""

import argparse
import json
from pathlib import Path

import torch
from torch import nn

from vaeprobe.adapters import Source, load_checkpoint
from vaeprobe.engine.scoring import score

WORDS = "the a cat dog bird sat ran sang on under mat tree very old red . , big small and".split()  # noqa: SIM905
TEXTS = [
    "the very old cat sat under a big red tree .",
    "a bird sang .",
    "the dog ran , and a small cat ran .",
    "a red mat",
    "the bird sat on the dog .",
]


def load(path, adapter=None, **fields):
    return load_checkpoint(Source(str(path), Path(path), **fields), adapter)


def outputs(model, texts=TEXTS):
    """Per text: the mean, the log-variance and the token losses at the mean, all from one padded batch."""
    posterior = model.encode(texts)
    tokens = [model.tokenize(text) for text in texts]
    losses = score(model, tokens, texts, posterior.mean[:, None])[:, 0].float()
    logvar = [None] * len(texts) if posterior.logvar is None else posterior.logvar
    return [(posterior.mean[i], logvar[i], losses[i, : len(tokens[i].ids)]) for i in range(len(texts))]


def assert_same(found, expected, atol=1e-4):
    torch.testing.assert_close(list(found), list(expected), atol=atol, rtol=1e-4)


def nll(logits, targets):
    return nn.functional.cross_entropy(logits, torch.as_tensor(targets), reduction="none").detach()


def sentence_vae(root, cell=nn.GRU, layers=1, bidirectional=False, length=60, epoch=0):
    torch.manual_seed(epoch)
    words, factor = ["<pad>", "<unk>", "<sos>", "<eos>", *WORDS], layers * (1 + bidirectional)
    net = nn.ModuleDict(
        {
            "embedding": nn.Embedding(len(words), 6),
            "encoder_rnn": cell(6, 8, layers, bidirectional=bidirectional),
            "decoder_rnn": cell(6, 8, layers, bidirectional=bidirectional),
            "hidden2mean": nn.Linear(8 * factor, 3),
            "hidden2logv": nn.Linear(8 * factor, 3),
            "latent2hidden": nn.Linear(3, 8 * factor),
            "outputs2vocab": nn.Linear(8 * (1 + bidirectional), len(words)),
        }
    )
    run = root / "bin" / "run"
    run.mkdir(parents=True, exist_ok=True)
    (root / "data").mkdir(exist_ok=True)
    table = {"w2i": {word: i for i, word in enumerate(words)}, "i2w": dict(enumerate(words))}
    (root / "data" / "ptb.vocab.json").write_text(json.dumps(table))
    (run / "model_params.json").write_text(json.dumps({"max_sequence_length": length}))
    torch.save(net.state_dict(), run / f"E{epoch}.pytorch")

    def expected(text):
        ids = [table["w2i"].get(word, 1) for word in text.split()][: length - 1]
        embedded = net.embedding(torch.tensor([2, *ids]))
        final = net.encoder_rnn(embedded)[1].flatten()
        mean = net.hidden2mean(final)
        states, _ = net.decoder_rnn(embedded, net.latent2hidden(mean).view(layers, 8))
        return mean, net.hidden2logv(final), nll(net.outputs2vocab(states), [*ids, 3])

    return expected


def shen(folder, lines=None, ids=None, layers=1, **arguments):
    """`lines` are the vocabulary file's words, and `ids` what training made of them."""
    torch.manual_seed(0)
    lines = lines or ["<pad>", "<go>", "<eos>", "<unk>", "<blank>", *WORDS]
    ids = ids or {word: i for i, word in enumerate(lines)}
    arguments = {"model_type": "vae", "lambda_kl": 0.1} | arguments
    net = nn.ModuleDict(
        {
            "embed": nn.Embedding(len(ids), 6),
            "E": nn.LSTM(6, 8, layers, bidirectional=True),
            "G": nn.LSTM(6, 8, layers),
            "h2mu": nn.Linear(16, 3),
            "h2logvar": nn.Linear(16, 3),
            "z2emb": nn.Linear(3, 6),
            "proj": nn.Linear(8, len(ids)),
        }
    )
    if "aae" in arguments.values():
        net["D"] = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1))
    folder.mkdir(exist_ok=True)
    (folder / "vocab.txt").write_text("".join(f"{word}\t1\n" for word in lines))
    torch.save({"args": argparse.Namespace(**arguments), "model": net.state_dict()}, folder / "model.pt")

    def expected(text):
        row = [ids.get(word, ids["<unk>"]) for word in text.split()]
        embedded = net.embed(torch.tensor([1, *row]))
        states, _ = net.E(embedded)
        pooled = torch.cat([states[-1, :8], states[0, 8:]])
        mean = net.h2mu(pooled)
        return mean, net.h2logvar(pooled), nll(net.proj(net.G(embedded + net.z2emb(mean))[0]), [*row, 2])

    expected.network = net
    return expected


def he(folder, batch_norm=False, **logged):
    """He's network, perhaps with a batch norm, and a log if `logged` has anything."""
    torch.manual_seed(0)
    words = ["<pad>", "<s>", "</s>", "<unk>", *WORDS]
    encoder = nn.ModuleDict(
        {"embed": nn.Embedding(len(words), 6), "lstm": nn.LSTM(6, 8), "linear": nn.Linear(8, 6, bias=False)}
    )
    decoder = nn.ModuleDict(
        {
            "embed": nn.Embedding(len(words), 6),
            "trans_linear": nn.Linear(3, 8, bias=False),
            "lstm": nn.LSTM(9, 8),
            "pred_linear": nn.Linear(8, len(words), bias=False),
        }
    )
    if batch_norm:
        encoder["mu_bn"] = nn.BatchNorm1d(3)
        if batch_norm != "unused":
            encoder.mu_bn(torch.randn(20, 3) * 3 + 1)
            nn.init.uniform_(encoder.mu_bn.weight, 0.5, 2)
            nn.init.normal_(encoder.mu_bn.bias)
    net = nn.ModuleDict({"encoder": encoder, "decoder": decoder}).eval()
    folder.mkdir(exist_ok=True)
    torch.save(net.state_dict(), folder / "model.pt")
    (folder / "vocab.txt").write_text("\n".join(words))
    if logged:
        (folder / "log.txt").write_text(f"{argparse.Namespace(nz=3, enc_type='lstm', **logged)}\n")

    def plain_posterior(texts):
        rows = [torch.tensor([1, *map(words.index, text.split()), 2]) for text in texts]
        return encoder.linear(torch.stack([encoder.lstm(encoder.embed(row))[0][-1] for row in rows])).chunk(
            2, 1
        )

    return net, plain_posterior
