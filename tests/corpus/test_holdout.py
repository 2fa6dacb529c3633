import random
from collections import Counter

import pytest

from vaeprobe.corpus import Document, Split, hold_out
from vaeprobe.utils.errors import InputError

SHARES = {"train": 0.8, "valid": 0.1, "test": 0.1}
DOCUMENTS = [Document(f"text {i}", "rare" if i < 100 else "common") for i in range(1000)]


def sides(documents):
    parts = hold_out(Split("test", documents), SHARES, 0)
    return {row.text: name for name, rows in parts.items() for row in rows}


def test_every_label_is_divided_by_the_shares():
    parts = hold_out(Split("test", DOCUMENTS), SHARES, 0)
    for name, share in SHARES.items():
        counts = Counter(row.label for row in parts[name])
        for label, size in (("common", 900), ("rare", 100)):
            assert abs(counts[label] - share * size) < 3 * (size * share * (1 - share)) ** 0.5


@pytest.mark.parametrize("at", range(0, 1000, 111))
def test_editing_relabelling_or_removing_a_row_moves_no_other(at):
    before, (text, label, _) = sides(DOCUMENTS), DOCUMENTS[at]
    for edit in ([], [Document(f"{text}'s", label)], [Document(text, "rare")]):
        after = sides([*DOCUMENTS[:at], *edit, *DOCUMENTS[at + 1 :]])
        assert all(after[text] == before[text] for text in after.keys() & before.keys())


def test_a_small_class_reaches_training_and_every_part_that_expects_it():
    documents = [
        Document(f"{label} {at}", str(label)) for label in range(40) for at in range(1 + label % 2 * 9)
    ]
    parts = hold_out(Split("test", documents), SHARES, 0)
    assert [len({row.label for row in rows}) for rows in parts.values()] == [40, 20, 20]


def test_only_the_seed_changes_the_parts():
    shuffled = random.Random(0).sample(DOCUMENTS, len(DOCUMENTS))
    parts = hold_out(Split("test", DOCUMENTS), SHARES, 1)
    assert parts == hold_out(Split("test", shuffled), SHARES, 1)
    assert parts != hold_out(Split("test", DOCUMENTS), SHARES, 2)


def test_equal_texts_stay_together_and_no_row_is_lost():
    split = Split("test", [Document(f"text {i % 37}", str(i % 3)) for i in range(300)])
    parts = hold_out(split, SHARES, 0)
    assert sum(len({row.text for row in rows}) for rows in parts.values()) == 37
    assert sorted(row for rows in parts.values() for row in rows) == split.shuffled


def test_many_tiny_classes_do_not_starve_a_part():
    parts = hold_out(Split("test", [Document(f"text {i}", str(i // 2)) for i in range(200)]), SHARES, 0)
    assert [len(rows) for rows in parts.values()] == pytest.approx([160, 20, 20], abs=12)


def test_no_part_is_empty():
    assert [len(rows) for rows in hold_out(Split("test", DOCUMENTS[:3]), SHARES, 0).values()] == [1, 1, 1]
    with pytest.raises(InputError, match="too few"):
        hold_out(Split("test", DOCUMENTS[:2]), SHARES, 0)
