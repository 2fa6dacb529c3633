"""A generated corpus of review-like sentences, from a grammar whose probabilities are known exactly.

A sentence draws a label, a topic, a pattern and a length, all uniform and independent. They fix a list of
choices for each position, and each word is uniform over its list. The first word is independent of all
the rest, no word before the fourth depends on the label, and the text always determines the label.

The bundled checkpoints are trained on this corpus: any change to its output means retraining them.
"""

import random
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from vaeprobe.corpus.documents import Corpus, Document, Split

LABELS = ("negative", "positive")
LENGTHS = tuple(range(7, 16))

# Capitals name a list of words. A sentence is the longest run of phrases that fits its length, plus an
# ending. So its length shows only near its end, as in real text.
_PATTERNS = (
    "OPENER THE PART WAS VERY TRAIT | and GOOD | with QUALITY DETAILS | , GREAT ITEM",
    "OPENER , WE LIKED THE ITEM | and its PART | , VERY TRAIT | with QUALITY DETAILS",
    "OPENER WE found THE ITEM TRAIT | and GOOD | with QUALITY DETAILS | , VERDICT | , GREAT",
    "OPENER THE ITEM HAD VERY QUALITY DETAILS | , TRAIT PART | , GREAT VALUE | , VERDICT",
    "OPENER , THE ITEM left US PLEASED | with its PART | , VERY TRAIT | and GOOD",
    "OPENER WE THOUGHT THE PART was GOOD | and TRAIT | , QUALITY DETAILS | , GREAT ITEM",
)
_ENDINGS = ("", "STOP", "ASIDE STOP")  # by the number of words left to fill

_NEUTRAL = {
    "OPENER": "honestly frankly well so overall anyway basically actually personally truthfully ultimately "
    "yesterday today recently again still also okay now apparently somehow naturally clearly seriously",
    "THE": "the this that their",
    "WE": "i we everyone they",
    "US": "me us everyone",
    "WAS": "was is seemed looked",
    "HAD": "had has offered",
    "THOUGHT": "thought felt said agreed",
    "VERY": "very really quite rather truly pretty",
    "VALUE": "value choice experience",
    "ASIDE": "indeed too lately honestly",
    "STOP": ". !",
}

_BY_LABEL = {  # negative, positive
    "GOOD": ("bad awful poor dreadful mediocre annoying", "good lovely excellent pleasant delightful nice"),
    "GREAT": ("terrible horrible lousy miserable", "great wonderful fantastic superb"),
    "LIKED": ("hated disliked regretted resented", "loved liked enjoyed adored"),
    "PLEASED": ("upset unhappy disappointed annoyed", "pleased happy delighted impressed"),
    "VERDICT": ("avoid beware yikes", "recommended bravo thanks"),
}


class _Topic(NamedTuple):
    items: str
    parts: str
    details: str
    traits: tuple[str, str]  # of an item or a part: negative, positive
    qualities: tuple[str, str]  # of the details


_TOPICS = (
    _Topic(
        "restaurant diner bistro",
        "pasta soup steak salad",
        "waiters cooks servers chefs",
        ("greasy bland salty", "tasty delicious flavourful"),
        ("rude careless grumpy", "friendly attentive cheerful"),
    ),
    _Topic(
        "hotel motel inn",
        "lobby suite pool balcony",
        "beds pillows towels sheets",
        ("shabby cramped gloomy", "spacious cosy elegant"),
        ("stained damp musty", "soft clean fluffy"),
    ),
    _Topic(
        "film movie thriller",
        "plot finale script trailer",
        "actors villains heroes stunts",
        ("boring predictable overlong", "gripping moving thrilling"),
        ("wooden unconvincing forgettable", "convincing memorable daring"),
    ),
    _Topic(
        "phone laptop tablet",
        "battery keyboard camera charger",
        "menus apps buttons settings",
        ("faulty flimsy sluggish", "reliable sturdy speedy"),
        ("buggy confusing laggy", "intuitive responsive handy"),
    ),
    _Topic(
        "book novel memoir",
        "prose preface ending narrator",
        "chapters passages essays footnotes",
        ("dull pompous shallow", "witty wise absorbing"),
        ("rambling tedious muddled", "vivid lucid thoughtful"),
    ),
    _Topic(
        "album concert record",
        "chorus melody encore drumming",
        "songs vocals guitars ballads",
        ("tuneless monotonous grating", "catchy soulful uplifting"),
        ("shrill muffled lifeless", "lively rich melodic"),
    ),
    _Topic(
        "car van scooter",
        "engine steering gearbox suspension",
        "brakes tyres mirrors wheels",
        ("noisy rusty jerky", "smooth quiet nimble"),
        ("worn wobbly squeaky", "solid shiny dependable"),
    ),
    _Topic(
        "park garden campsite",
        "lawn pond meadow playground",
        "trees hedges flowers shrubs",
        ("muddy crowded littered", "peaceful scenic sunny"),
        ("withered overgrown neglected", "lush fragrant colourful"),
    ),
)


class Frame(NamedTuple):
    """One of the grammar's equally likely kinds of sentence."""

    label: str
    topic: int
    pattern: int
    choices: tuple[tuple[str, ...], ...]  # for each position, its equally likely words


@cache
def frames() -> tuple[Frame, ...]:
    """The whole grammar: a frame for each label, topic, pattern and length."""
    found = []
    for (side, label), topic in product(enumerate(LABELS), range(len(_TOPICS))):
        lists = _word_lists(side, _TOPICS[topic])
        for pattern, length in product(range(len(_PATTERNS)), LENGTHS):
            choices = tuple(lists.get(slot, (slot,)) for slot in _slots(_PATTERNS[pattern], length))
            found.append(Frame(label, topic, pattern, choices))
    return tuple(found)


def generated_corpus(train: int = 20_000, valid: int = 2_000, test: int = 2_000, seed: int = 0) -> Corpus:
    """Labelled sentences, the same on every platform. A split of size 0 is left out.

    The splits are independent draws, and a smaller one is the beginning of a larger one.
    """
    return Corpus.drawn("the generated corpus", partial(_draw_split, seed=seed), train, valid, test)


def _draw_split(name: str, size: int, seed: int) -> Split:
    # `random()` is the one method whose sequence Python promises to keep; `choice` may change.
    uniform = random.Random(f"{seed}/{name}").random
    grammar = frames()
    documents = []
    for _ in range(size):
        frame = grammar[int(uniform() * len(grammar))]
        text = " ".join([words[int(uniform() * len(words))] for words in frame.choices])
        documents.append(Document(text, frame.label))
    return Split(name, documents)


def _word_lists(side: int, topic: _Topic) -> dict[str, tuple[str, ...]]:
    lists = {
        **_NEUTRAL,
        **{slot: sides[side] for slot, sides in _BY_LABEL.items()},
        "ITEM": topic.items,
        "PART": topic.parts,
        "DETAILS": topic.details,
        "TRAIT": topic.traits[side],
        "QUALITY": topic.qualities[side],
    }
    return {slot: tuple(words.split()) for slot, words in lists.items()}


def _slots(pattern: str, length: int) -> list[str]:
    slots: list[str] = []
    for phrase in pattern.split("|"):
        if len(slots) + len(phrase.split()) > length:
            break
        slots += phrase.split()
    return slots + _ENDINGS[length - len(slots)].split()
