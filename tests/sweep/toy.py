import time

from tests.training.toy import write_corpus

GRID = """
data = "corpus"
size = "tiny"
hidden_size = 8
epochs = {epochs}
pretrain_epochs = 1
preset = "LSTM-last-LSTM-PreAE"
rate = [1, 4]
columns = {{ KL = "likelihood.rate", Loss = "likelihood.reconstruction" }}

[probe]
limit = 8
samples = 8
"""


def write_grid(folder, epochs=1):
    write_corpus(folder / "corpus")
    (folder / "grid.toml").write_text(GRID.format(epochs=epochs))
    return folder / "grid.toml"


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found
