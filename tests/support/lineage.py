"""Tiny checkpoints in the layout of He, Li and Bosc, with the maths written out one document at a time."""

import math
import random

import torch
from torch import nn

SPECIALS = ["<pad>", "<s>", "</s>", "<unk>"]
WORDS = [f"w{number}" for number in range(12)]
EMBEDDING, HIDDEN, LATENT = 6, 10, 3


def sentences(count, seed=0):
    """Each counts up from a random word, so a model can learn them in a second."""
    chance = random.Random(seed)
    starts = [(chance.randrange(len(WORDS)), chance.randint(1, 7)) for _ in range(count)]
    return [" ".join(WORDS[(first + at) % len(WORDS)] for at in range(size)) for first, size in starts]


class Original(nn.Module):
    def __init__(
        self, *, enc_type="lstm", pooling=None, dec_type="lstm", bias=False, encode_length=-1, **hidden
    ):
        super().__init__()
        torch.manual_seed(0)
        self.arguments = {"enc_type": enc_type, "pooling": pooling, "dec_type": dec_type, **hidden}
        self.words = SPECIALS + WORDS
        self.encode_length = encode_length
        self.pooling = pooling if enc_type == "lstm" else enc_type.removesuffix("_pool")
        size, twice = len(self.words), 2 if self.pooling == "max_avg" else 1
        self.encoder = nn.ModuleDict({"embed": nn.Embedding(size, EMBEDDING)})
        if enc_type == "lstm":
            self.encoder["lstm"] = nn.LSTM(EMBEDDING, HIDDEN)
            self.encoder["linear"] = nn.Linear(twice * HIDDEN, 2 * LATENT, bias=False)
        else:
            self.encoder["transform"] = nn.Linear(twice * EMBEDDING, 2 * LATENT, bias=False)
        code = LATENT + {1: 3, 2: 1}.get(encode_length, 0)
        if dec_type == "lstm":
            parts = {
                "embed": nn.Embedding(size, EMBEDDING),
                "trans_linear": nn.Linear(code, HIDDEN, bias=False),
                "lstm": nn.LSTM(EMBEDDING + code, HIDDEN),
                "pred_linear": nn.Linear(HIDDEN, size, bias=bias),
            }
        else:
            parts = {
                "first_layer": nn.Linear(LATENT, HIDDEN),
                "pred_layer": nn.Linear(HIDDEN, size, bias=bias),
            }
        self.decoder = nn.ModuleDict({**parts, "loss": nn.CrossEntropyLoss(torch.ones(size))})

    def ids(self, text):
        return torch.tensor([1, *(self.words.index(w) if w in self.words else 3 for w in text.split()), 2])

    def posterior(self, ids):
        """`ids` is [steps], or [steps, batch] for documents of one length."""
        states = self.encoder["embed"](ids.flip(0) if self.arguments.get("enc_reverse") else ids)
        if "lstm" in self.encoder:
            states = self.encoder["lstm"](states)[0]
        if self.arguments.get("skip_first_word"):
            states = states[2:]
        pooled = {"max": states.amax(0), "avg": states.mean(0), None: states[-1]}
        pooled["max_avg"] = torch.cat([pooled["avg"], pooled["max"]], -1)
        head = self.encoder["linear" if "lstm" in self.encoder else "transform"]
        mean, logvar = head(pooled[self.pooling]).chunk(2, -1)
        if self.arguments.get("fix_var", -1) > 0:
            logvar = torch.full_like(mean, math.log(self.arguments["fix_var"]))
        return mean, logvar

    def losses(self, ids, z):
        total = len(ids)
        codes = z.expand(total - 1, *z.shape)
        if "first_layer" in self.decoder:
            logits = self.decoder["pred_layer"](self.decoder["first_layer"](codes).relu())
        else:
            if self.encode_length == 1:
                digits = torch.tensor([int(digit) / 10 for digit in f"{total:03d}"])
                codes = torch.cat([codes, digits.expand(total - 1, 3)], 1)
            if self.encode_length == 2:
                codes = torch.cat(
                    [codes, torch.tensor([[2 - math.log(total - 1 - t)] for t in range(total - 1)])], 1
                )
            cell = self.decoder["trans_linear"](codes[:1])
            inputs = torch.cat([self.decoder["embed"](ids[:-1]), codes], -1)
            logits = self.decoder["pred_linear"](self.decoder["lstm"](inputs, (cell.tanh(), cell))[0])
        return -logits.log_softmax(-1).gather(-1, ids[1:, ..., None])[..., 0]

    def fit(self, steps=200):
        texts = sentences(400)
        batches = [[self.ids(text) for text in texts if len(text.split()) == size] for size in range(1, 8)]
        batches = [torch.stack(batch, 1) for batch in batches]
        optimiser = torch.optim.Adam(self.parameters(), 0.03)
        for step in range(steps):
            ids = batches[step % len(batches)]
            mean, logvar = self.posterior(ids)
            kl = (mean**2 + logvar.exp() - logvar - 1).sum(-1) / 2
            z = mean + (logvar / 2).exp() * torch.randn_like(mean)
            optimiser.zero_grad()
            (self.losses(ids, z).sum(0) + 0.3 * kl).mean().backward()
            optimiser.step()
        return self

    def save(self, root, log=True, **logged):
        """Lay out a run as training leaves it, with paths relative to `root`. Returns the checkpoint."""
        run = root / "runs" / "one"
        run.mkdir(parents=True, exist_ok=True)
        (root / "corpus").mkdir(exist_ok=True)
        for seed, (split, count) in enumerate({"train": 400, "valid": 100, "test": 150}.items()):
            lines = [
                f"{'low' if text.split()[0] in WORDS[:6] else 'high'}\t{text}\n"
                for text in sentences(count, seed)
            ]
            (root / "corpus" / f"{split}.tsv").write_text("".join(lines))
        (root / "words.txt").write_text("".join(f"{word}\n" for word in self.words))
        torch.save(self.state_dict(), run / "model.pt")
        arguments = {"nz": LATENT, "label": True, "seed": 1, "vocab_file": "words.txt", **self.arguments}
        arguments |= {f"{key}_data": f"corpus/{name}.tsv" for key, name in SPLIT_FIELDS.items()} | logged
        fields = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
        if log:
            (run / "log.txt").write_text(f"using cuda\nNamespace({fields}, device=device(type='cuda'))\n")
        return run / "model.pt"


SPLIT_FIELDS = {"train": "train", "val": "valid", "test": "test"}


def save_language_model(root, words=(*SPECIALS, *WORDS)):
    """Returns the checkpoint and a function from ids to token losses."""
    torch.manual_seed(1)
    parts = {"embed": nn.Embedding(len(words), EMBEDDING), "lstm": nn.LSTM(EMBEDDING, HIDDEN)}
    model = nn.ModuleDict(parts | {"pred_linear": nn.Linear(HIDDEN, len(words))})
    run = root / "runs" / "lm"
    run.mkdir(parents=True)
    torch.save(model.state_dict(), run / "model.pt")
    (run / "lm-words.txt").write_text("\n".join(words))
    (run / "log.txt").write_text("Namespace(nz=16, vocab_file='lm-words.txt', test_data='corpus/test.tsv')\n")

    def losses(ids):
        logits = model["pred_linear"](model["lstm"](model["embed"](ids[:-1]))[0])
        return nn.functional.cross_entropy(logits, ids[1:], reduction="none")

    return run / "model.pt", losses
