"""Content words and target bags. The paper picks parts of speech; a stop list needs no tagger."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from vaeprobe.reference_models.vocabulary import SPECIALS

_FUNCTION_WORDS = {
    "determiners": "a an the this that these those each every either neither some any no all both such other",
    "pronouns": "i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his "
    "himself she her hers herself it its itself they them their theirs themselves there",
    "questions": "what which who whom whose when where why how whether",
    "auxiliaries": "am is are was were be been being do does did have has had can cannot could may might "
    "must shall should will would not",
    "prepositions": "about above across after against along among around as at before behind below beneath "
    "beside between beyond by down during for from in into of off on onto out over per since through to "
    "toward towards under until up upon via with within without",
    "conjunctions": "and or but nor so yet if because although though unless while than then",
    "pieces of contractions": "n't s t d m ll re ve don doesn didn isn aren wasn weren hasn haven hadn "
    "couldn shouldn wouldn ca wo",
}
STOP_WORDS = frozenset(word for words in _FUNCTION_WORDS.values() for word in words.split())


def is_content(word: str) -> bool:
    """False for punctuation, special entries, stop words, and their contractions such as "don't"."""
    plain = word.lower().replace("’", "'")
    stopped = plain in STOP_WORDS or plain == "won't" or plain.strip("'").split("'")[0] in STOP_WORDS
    return any(map(str.isalnum, word)) and word not in SPECIALS and not stopped


def target_bag(sentences: Iterable[Sequence[int]], size: int, without: Collection[int] = ()) -> list[int]:
    """At most `size` of the sentences' words: first those that most sentences share, then the earliest."""
    counts = Counter(word for words in sentences for word in dict.fromkeys(words) if word not in without)
    return [word for word, _ in counts.most_common(size)]
