"""Text VAEs in the styles in which people write them.

Each has `truth(ids, z)`: its mean, log-variance and token losses for one text (start, words, end), computed
from its own layers and with no help from `wrap`. The decoder is run at z.
"""

import random
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn
from torch.autograd import Variable
from torch.distributions import Independent, MultivariateNormal, Normal
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pack_sequence, pad_sequence

WORDS = ["<unk>", "<s>", "</s>", "<pad>", *(f"w{index}" for index in range(19))]
UNK, START, END, PAD = range(4)
V, H, Z = len(WORDS), 12, 5


def token_losses(logits, targets):
    return F.cross_entropy(logits, targets, reduction="none")


class Recurrent(nn.Module):
    """Shifts inside, and packs by the lengths that it is given."""

    def __init__(self, vocab_size=V, hidden=H):
        super().__init__()
        self.embed = nn.Embedding(vocab_size, hidden)
        self.encoder = nn.GRU(hidden, hidden, batch_first=True)
        self.decoder = nn.GRU(hidden, hidden, batch_first=True)
        self.to_mean, self.to_logvar = nn.Linear(hidden, Z), nn.Linear(hidden, Z)
        self.from_z, self.out = nn.Linear(Z, hidden), nn.Linear(hidden, vocab_size)
        self.drop = nn.Dropout(0.3)

    def summary(self, x, lengths=None):
        lengths = (x != PAD).sum(1).cpu() if lengths is None else lengths
        return self.encoder(pack_padded_sequence(self.drop(self.embed(x)), lengths, batch_first=True))[1][0]

    def posterior(self, x, lengths=None):
        summary = self.summary(x, lengths)
        return self.to_mean(summary), self.to_logvar(summary)

    def sample(self, mean, logvar):
        return mean + torch.randn_like(mean) * (logvar / 2).exp()

    def write(self, z, x):
        return self.out(self.decoder(self.embed(x), self.from_z(z)[None])[0])

    def forward(self, x, lengths):
        mean, logvar = self.posterior(x, lengths)
        return self.write(self.sample(mean, logvar), x[:, :-1]), mean, logvar

    def read(self, ids):
        return ids

    def truth(self, ids, z):
        mean, logvar = self.posterior(self.read(ids)[None])
        return mean[0], logvar[0], token_losses(self.write(z[None], ids[None, :-1])[0], ids[1:])


def sampling(sample):
    return type(
        "Sampling", (Recurrent,), {"sample": lambda self, mean, logvar: sample(mean, (logvar / 2).exp())}
    )


def _added_in_place(mean, std):
    z = std.data.new(std.size()).normal_()
    z.mul_(std)
    z += mean
    return z


def _as_a_statement(mean, std):
    z = mean.clone()
    z.addcmul_(std, torch.empty_like(std).normal_(0, 1))
    return z


NOISES = {
    "in place": _added_in_place,
    "statement": _as_a_statement,
    "variable": lambda mean, std: Variable(torch.randn(mean.size())).to(mean.device) * std + mean,
    "addcmul": lambda mean, std: torch.addcmul(mean, std, torch.randn_like(std)),
    "shared by the batch": lambda mean, std: mean - std * torch.randn(Z),
    "rsample": lambda mean, std: Independent(Normal(mean, std), 1).rsample(),
    "sample": lambda mean, std: Normal(mean, std).sample(),
    "standard normal": lambda mean, std: mean + std * Normal(0.0, 1.0).sample(mean.shape),
    "standard rsample": lambda mean, std: mean + std * Normal(0.0, 1.0).rsample(mean.shape),
    "multivariate": lambda mean, std: MultivariateNormal(mean, torch.diag_embed(std**2)).rsample(),
    "scaled": lambda mean, std: mean + 10 * std * torch.normal(0.0, 0.1, size=mean.shape),
    "numpy": lambda mean, std: mean + std * torch.from_numpy(np.random.normal(size=std.shape)).float(),
    "numpy copy": lambda mean, std: mean + std * torch.FloatTensor(np.random.randn(*std.shape)),
}


class QuietInEvaluation(Recurrent):
    """It also drops words, in training alone."""

    word_dropout = None

    def __init__(self):
        super().__init__()
        self.word_dropout = 0.4

    def forward(self, x, lengths):
        z, logvar = self.posterior(x, lengths)
        fed = x[:, :-1]
        if self.training:
            z = self.sample(z, logvar)
            fed = fed.masked_fill(torch.rand(fed.shape, device=x.device) < self.word_dropout, UNK)
        return {"logvar": logvar, "scores": self.write(z, fed)}


class Softplus(Recurrent):
    def posterior(self, x, lengths=None):
        mean, raw = super().posterior(x, lengths)
        return mean, 2 * F.softplus(raw).log()

    def forward(self, tokens, seq_lens):
        summary = self.summary(tokens, seq_lens)
        q = Normal(self.to_mean(summary), F.softplus(self.to_logvar(summary)))
        return SimpleNamespace(q=q, probabilities=self.write(q.rsample(), tokens[:, :-1]).softmax(-1))


class Sorting(Recurrent):
    """Sorts by length, drops words in any mode, returns log-probabilities, and leaves the shift to its caller."""

    def __init__(self):
        super().__init__()
        self.args = SimpleNamespace(word_dropout_rate=0.3)

    def order(self, length):
        return torch.sort(length, descending=True)[1]

    def forward(self, input_sequence, length):
        order = self.order(length)
        x = input_sequence[order]
        mean, logvar = self.posterior(x, length[order].tolist())
        z = self.sample(mean.squeeze(), logvar.squeeze()).view(-1, Z)
        dropped = torch.from_numpy(np.random.binomial(1, self.args.word_dropout_rate, x.shape)).bool()
        return F.dropout(self.write(z, x.masked_fill(dropped, UNK)), 0.2)[order.argsort()].log_softmax(
            2
        ), mean

    def read(self, ids):
        return ids[:-1]


class Reversing(Sorting):
    def order(self, length):
        return length.argsort().flip(0)


class TimeFirst(Recurrent):
    """Returns its losses alone, and switches to training itself."""

    def forward(self, sentence):
        self.train()
        self.calls = getattr(self, "calls", 0) + 1
        mean, logvar = self.posterior(sentence.T)
        logits = self.write(self.sample(mean, logvar), sentence.T).transpose(0, 1)
        targets = torch.cat([sentence[1:], torch.full_like(sentence[:1], PAD)])
        return F.cross_entropy(logits.reshape(-1, V), targets.view(-1), ignore_index=PAD), mean.square().sum()


class Samples(Recurrent):
    """Three samples a text, through a method that is not `forward`."""

    forward = None

    def loss(self, x, kl_weight):
        mean, logvar = (part[:, None].expand(-1, 3, -1) for part in self.posterior(x))
        x = x.repeat_interleave(3, 0)
        log_probs = self.write(self.sample(mean, logvar).flatten(0, 1), x[:, :-1]).log_softmax(-1)
        return F.nll_loss(log_probs.transpose(1, 2), x[:, 1:], reduction="none").sum(1) * kl_weight


class Layers(Recurrent):
    """z is [layers, batch, size]."""

    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = (nn.GRU(H, H, 2, batch_first=True, dropout=0.5) for _ in range(2))

    def summary(self, x, lengths=None):
        return self.encoder(self.embed(x))[1]  # it reads the padding too

    def write(self, z, x):
        return self.out(self.decoder(self.embed(x), self.from_z(z))[0])

    def truth(self, ids, z):
        mean, logvar = self.posterior(ids[None])
        return mean[:, 0], logvar[:, 0], token_losses(self.write(z[:, None], ids[None, :-1])[0], ids[1:])


class Listed(Recurrent):
    """Takes a list of rows, and computes the loss on packed logits."""

    def forward(self, x):
        summary = self.encoder(pack_sequence([self.embed(row) for row in x]))[1][0]
        z = self.sample(self.to_mean(summary), self.to_logvar(summary))
        logits = self.write(z, pad_sequence(x, batch_first=True, padding_value=PAD))
        packed = pack_padded_sequence(logits, [len(row) - 1 for row in x], batch_first=True)
        return F.cross_entropy(packed.data, pack_sequence([row[1:] for row in x]).data)


class Lightning(Recurrent):
    """`forward` only encodes."""

    def forward(self, x):
        return self.posterior(x)[0]

    def log_dict(self, values):
        raise AssertionError("this would reach the trainer")

    def training_step(self, batch, _):
        ids = batch["input_ids"]
        mean, logvar = self.posterior(ids, batch["attention_mask"].sum(1).cpu())
        log_probs = self.write(self.sample(mean, logvar), ids[:, :-1]).log_softmax(-1)
        loss = -log_probs.gather(2, ids[:, 1:, None]).mean()
        self.log_dict({"loss": loss})
        return loss * self.trainer.max_steps


class TupleBatch(Recurrent):
    def forward(self, batch):
        x, lengths = batch
        return super().forward(x, lengths)


class ThreeTexts(Recurrent):
    """The encoder's input, the decoder's, and targets that the caller has shifted."""

    def forward(self, src, dec_input, target):
        mean, logvar = self.posterior(src)
        logits = self.write(self.sample(mean, logvar), dec_input)
        return F.cross_entropy(logits.flatten(0, 1), target.flatten()), logits

    def read(self, ids):
        return ids[1:-1]


class OwnStart(Recurrent):
    """Puts the start token in front itself."""

    def forward(self, x):
        mean, logvar = self.posterior(x)
        return self.write(self.sample(mean, logvar), F.pad(x[:, :-1], (1, 0), value=START))

    def read(self, ids):
        return ids[1:]


class OneHot(Recurrent):
    def forward(self, rows):
        x = rows.argmax(2)
        return self.write(self.sample(*self.posterior(x)), x[:, :-1])


class Looping(Recurrent):
    """Steps by hand, with teacher forcing by chance and only in training. Its first output stays blank."""

    def forward(self, x, teacher_forcing_ratio=0.5):
        state = self.from_z(self.sample(*self.posterior(x)))[None]
        outputs, fed = torch.zeros(*x.shape, V), x[:, 0]
        for step in range(1, x.shape[1]):
            features, state = self.decoder(self.embed(fed)[:, None], state)
            outputs[:, step] = self.out(features[:, 0])
            is_taught = self.training and random.random() < teacher_forcing_ratio
            fed = x[:, step] if is_taught else outputs[:, step].argmax(1)
        return outputs


class LossAtEachStep(Recurrent):
    def forward(self, x):
        logits = self.write(self.sample(*self.posterior(x)), x)
        return sum(F.cross_entropy(logits[:, step], x[:, step + 1]) for step in range(x.shape[1] - 1))


class BagOfWordsLoss(Recurrent):
    """Its only cross-entropy is on logits from z alone. It takes a tokenizer's dict, and four samples."""

    def forward(self, **batch):
        x = batch["input_ids"]
        mean, logvar = self.posterior(x)
        z = Normal(mean, (logvar / 2).exp()).rsample((4,))
        bag = self.out(self.from_z(z))[:, :, None].expand(-1, -1, x.shape[1] - 1, -1)
        loss = F.cross_entropy(bag.flatten(0, 2), x[:, 1:].repeat(4, 1).flatten())
        return loss, torch.stack([self.write(each, x[:, :-1]) for each in z])


class MaxPooled(Recurrent):
    """The maximum runs over the padding too."""

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(H)
        self.norm.running_mean.normal_()

    def summary(self, x, lengths=None):
        return self.norm(self.encoder(self.embed(x))[0].max(1)[0])


class Convolutional(Recurrent):
    """Logits are [batch, vocabulary, steps]."""

    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Conv1d(H, H, 3), nn.Conv1d(H, V, 2, dilation=2)

    def summary(self, x, lengths=None):
        return self.encoder(self.embed(x).transpose(1, 2)).mean(2)

    def write(self, z, x):
        return self.decoder(
            F.pad((self.embed(x) + self.from_z(z)[:, None]).transpose(1, 2), (2, 0))
        ).transpose(1, 2)

    def forward(self, x):
        return self.write(self.sample(*self.posterior(x)), x[:, :-1]).transpose(1, 2)


@dataclass
class Output:
    logits: torch.Tensor
    bag_logits: torch.Tensor
    loss: torch.Tensor | None


class Transformer(Recurrent):
    """It has 14 positions."""

    def __init__(self):
        super().__init__()
        self.positions = nn.Embedding(14, H)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(H, 2, 16, batch_first=True), 1)
        self.decoder = nn.TransformerDecoderLayer(H, 2, 16, batch_first=True)

    def placed(self, x):
        return self.embed(x) + self.positions(torch.arange(x.shape[1], device=x.device))

    def summary(self, x, hidden=None):
        return self.encoder(self.placed(x), src_key_padding_mask=hidden)[:, 0]

    def write(self, z, x, memory=None, causal=None, hidden=None):
        causal = (
            nn.Transformer.generate_square_subsequent_mask(x.shape[1], x.device) if causal is None else causal
        )
        memory = self.from_z(z)[:, None] + (0 if memory is None else memory)
        return self.out(self.decoder(self.placed(x), memory, causal, memory_key_padding_mask=hidden))

    def forward(self, input_ids, attention_mask=None, labels=None):
        z = self.sample(*self.posterior(input_ids, attention_mask == 0))
        logits = self.write(z, input_ids)
        loss = None if labels is None else F.cross_entropy(logits[:, :-1].transpose(1, 2), labels[:, 1:])
        return Output(logits, self.out(self.from_z(z))[:, None].expand_as(logits), loss)


class MaskHides(Transformer):
    def forward(self, x, mask):
        return self.write(self.sample(*self.posterior(x, mask)), x[:, :-1])


class CallerMasks(Transformer):
    """Without the caller's causal mask, it sees ahead."""

    def forward(self, src, tgt, tgt_mask=None, src_key_padding_mask=None):
        causal = torch.zeros(tgt.shape[1], tgt.shape[1]) if tgt_mask is None else tgt_mask
        return self.write(self.sample(*self.posterior(src, src_key_padding_mask)), tgt, causal=causal)


class Attending(Transformer):
    def forward(self, src, tgt):
        z = self.sample(*self.posterior(src, src == PAD))
        return self.write(z, tgt, self.placed(src), hidden=src == PAD)

    def truth(self, ids, z):
        logits = self.write(z[None], ids[None, :-1], self.placed(ids[None]))
        return *super().truth(ids, z)[:2], token_losses(logits[0], ids[1:])


class AllAtOnce(Transformer):
    """Writes every token from z and the length."""

    def write(self, z, x):
        return self.out(
            self.decoder(
                self.positions(torch.arange(x.shape[1])).expand(len(x), -1, -1), self.from_z(z)[:, None]
            )
        )


class FixedWidth(Recurrent):
    def __init__(self):
        super().__init__()
        self.max_len, self.encoder = 14, nn.Linear(14 * H, H)

    def summary(self, x, lengths=None):
        return self.encoder(self.embed(x).flatten(1))

    def read(self, ids):
        return F.pad(ids, (0, self.max_len - len(ids)), value=PAD)


class Deterministic(Recurrent):
    def forward(self, x):
        return self.write(self.to_mean(self.summary(x)), x[:, :-1])


class Mixing(Recurrent):
    """Views [directions, batch, hidden] as [batch, hidden] without a transpose."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.GRU(H, H // 2, batch_first=True, bidirectional=True)

    def summary(self, x, lengths=None):
        return self.encoder(self.embed(x))[1].view(len(x), H)
