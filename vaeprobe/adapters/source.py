"""What a family's loader is given: the path, the user's hints, and the file's tensors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from vaeprobe.adapters.weights import Weights, read_weights
from vaeprobe.corpus import Corpus
from vaeprobe.errors import InputError, suggest

SAMPLE_SIZE = 256
SAMPLE_MAX_WORDS = 100


@dataclass
class Source:
    name: str  # as the user typed it
    path: Path  # the weights file, once a run folder has been resolved
    vocab: Path | None = None
    options: Mapping[str, str] = field(default_factory=dict)  # from --set
    corpus: Corpus | None = None  # from --data
    device: str = "cpu"
    allow_pickle: bool = False  # unpickling can run any code
    trust_remote_code: bool = False

    @cached_property
    def weights(self) -> Weights:
        return read_weights(self.path)

    def allow_options(self, names: Iterable[str]) -> None:
        known = sorted({*names, "trust_vocab"})
        for name in self.options:
            if name not in known:
                raise InputError(f"--set {name} is not an option of {self.name}.", suggest(name, known))

    def choice(self, name: str, choices: Sequence[str]) -> str | None:
        value = self.options.get(name)
        if value is not None and value.lower() not in choices:
            raise InputError(f"--set {name}={value} does not fit {self.name}.", suggest(value, choices))
        return None if value is None else value.lower()

    def flag(self, name: str) -> bool | None:
        value = self.choice(name, ("true", "false"))
        return None if value is None else value == "true"

    @property
    def trust_vocab(self) -> bool:
        return bool(self.flag("trust_vocab"))

    def locate(self, recorded: object) -> Path | None:
        """Find a file that a run recorded, relative to where it was started or on another machine."""
        if not isinstance(recorded, str) or not recorded or "\0" in recorded:
            return None
        path = Path(recorded.replace("\\", "/"))
        folders = [*self.path.absolute().parents, Path.cwd()]
        # A path from elsewhere is tried without its leading folders. A bare name such as test.txt could
        # be any corpus's, so the last folder always stays.
        tails = [Path(*path.parts[cut:]) for cut in range(max(1, len(path.parts) - 1))]
        return next((folder / tail for tail in tails for folder in folders if _is_file(folder / tail)), None)


def sample_texts(corpus: Corpus | None) -> list[str]:
    """A few texts for checks at load time, the same whatever the order of the rows."""
    name = next((name for name in ("valid", "test", "train") if corpus and name in corpus), None)
    if corpus is None or name is None:
        return []
    return [" ".join(row.text.split()[:SAMPLE_MAX_WORDS]) for row in corpus[name].shuffled[:SAMPLE_SIZE]]


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a name too long, or a folder that may not be read
        return False
