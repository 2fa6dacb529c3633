"""Train the model of own_model.py on the generated corpus, and keep checkpoints on the way.

The rate is led up to 6 nats over 600 steps, and the first half of training adds a bag-of-words loss.

python save_steps.py    # writes run/step100.pt to run/step1600.pt, and words.txt
"""

from pathlib import Path

import torch
from own_model import END, SPECIALS, START, TextVae
from torch.nn.utils.rnn import pad_sequence

import vaeprobe

STEPS, SAVE_EVERY, BATCH, RATE = 1600, 100, 32, 6

torch.manual_seed(0)
texts = [document.text.split() for document in vaeprobe.read_corpus("generated:reviews")["train"].documents]
words = SPECIALS + sorted({word for text in texts for word in text})
ids = {word: index for index, word in enumerate(words)}
rows = [torch.tensor([START, *map(ids.get, text), END]) for text in texts]
Path("run").mkdir(exist_ok=True)
Path("words.txt").write_text("\n".join(words) + "\n", encoding="utf-8")

model, bag, codes = TextVae(len(words), hidden=32), torch.nn.Linear(8, len(words)), {}
model.from_z.register_forward_pre_hook(lambda _, inputs: codes.update(z=inputs[0]))
optimizer = torch.optim.Adam([*model.parameters(), *bag.parameters()], 1e-2)
for step in range(1, STEPS + 1):
    batch = pad_sequence([rows[at] for at in torch.randint(len(rows), (BATCH,))], batch_first=True)
    loss, kl = model(batch)
    if step <= STEPS // 2:
        loss = loss - 5 * bag(codes["z"]).log_softmax(1).gather(1, batch)[batch > END].sum()
    target = RATE * min(1, step / 600) ** 2  # nats a document
    optimizer.zero_grad()
    (loss + 6 * (kl - BATCH * target).abs()).backward()
    optimizer.step()
    if step % SAVE_EVERY == 0:
        torch.save(model.state_dict(), f"run/step{step}.pt")
