"""Generated paraphrase groups: three descriptions of one scene, in different words and orders."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from vaeprobe.corpus.documents import Corpus, Document, Split

Choice = TypeVar("Choice")

SENTENCES = 3
# Commas part meanings, and the words of one meaning are synonyms.
_ROLES = {
    "trait": "small little tiny, big large huge, happy cheerful merry, tired weary sleepy, young youthful, "
    "quiet silent, clever smart, brave bold, hungry famished, clumsy gawky",
    "actor": "child kid, doctor physician, teacher tutor, cook chef, sailor mariner, dog hound, "
    "rabbit bunny, pupil student, robber thief, writer novelist, runner jogger, salesman vendor",
    "action": "carries hauls, finds discovers, buys purchases, fixes repairs mends, hides conceals, "
    "throws tosses, washes cleans, grabs seizes, watches studies, lifts raises",
    "thing": "bag sack, cup mug, stone rock, gift present, bicycle bike, picture photo, rope cord, "
    "hat cap, box crate, rug carpet, bucket pail, coat jacket",
}
_PLACES = {
    "indoors": "shop store, hall corridor, cellar basement, loft garret, hotel motel, workshop studio",
    "outdoors": "forest woods, field meadow, street road, garden yard, harbour port, valley glen",
}
_PATTERNS = (
    "a {trait} {actor} {action} a {thing} in the {place} .",
    "in the {place} , a {trait} {actor} {action} a {thing} .",
    "the {actor} in the {place} {action} the {thing} .",
    "there is a {trait} {actor} who {action} a {thing} in the {place} .",
    "the {actor} is {trait} and {action} a {thing} .",
)


def generated_paraphrases(train: int = 4000, valid: int = 300, test: int = 500, seed: int = 0) -> Corpus:
    """Groups labelled indoors or outdoors, the same on every platform. A split of size 0 is left out."""
    return Corpus.drawn("generated:paraphrases", partial(_draw_split, seed=seed), train, valid, test)


def _draw_split(name: str, size: int, seed: int) -> Split:
    uniform = random.Random(f"paraphrases/{seed}/{name}").random  # the one method whose sequence is fixed
    return Split(name, [_draw_group(uniform) for _ in range(size)])


def _draw_group(uniform: Callable[[], float]) -> Document:
    def pick(choices: Sequence[Choice]) -> Choice:
        return choices[int(uniform() * len(choices))]

    label = pick(list(_PLACES))
    scene = {role: pick(words.split(",")) for role, words in {**_ROLES, "place": _PLACES[label]}.items()}
    text, *references = (
        pick(_PATTERNS).format(**{role: pick(words.split()) for role, words in scene.items()})
        for _ in range(SENTENCES)
    )
    return Document(text, label, tuple(references))
