"""Which column is the text, which the label, and which hold references."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mode

from vaeprobe.corpus import names
from vaeprobe.corpus.folders import SPLIT_WORDS
from vaeprobe.corpus.profiles import Profile, profile, seem_class_names
from vaeprobe.corpus.table import Choice, Column, Origin, Table, count, listing, quote
from vaeprobe.utils.errors import InputError, suggest

_PICK_TEXT = "Pick one with --text-column NAME or NUMBER."
_PICK_LABEL = "Pick one with --label-column NAME or NUMBER, or give --label-column none."
_FRACTION = re.compile(r"\.\d*[1-9]")
_MOST_GRADES = 10  # as many as half stars give


@dataclass
class Roles:
    text: Column
    label: Column | None = None
    references: list[Column] = field(default_factory=list)
    split: Column | None = None  # only if it divides the rows
    unread_scores: bool = False

    @property
    def used(self) -> set[int]:
        return {column.number for column in [self.text, self.label, *self.references, self.split] if column}


def assign_roles(table: Table, choice: Choice, origin: Origin) -> Roles:
    """The user's choice comes first, then the header's names, then what the values look like."""
    roles = _Assigner(table, choice, origin).roles()
    # Beside a lone text, scores stand where labels would.
    lone = (
        [c for c in table.columns if c is not roles.text]
        if len(table.columns) == 2 and not table.named
        else []
    )
    if choice.label is None and any(map(_holds_scores, [roles.label] if roles.label else lone)):
        roles.label, roles.unread_scores = None, True
        origin.notes.append("A column holds continuous scores, so it was not read as labels.")
    for column in filter(None, [roles.text, roles.label]):
        several = [p for p, items in zip(table.places, column.lists or (), strict=False) if len(items) > 1]
        if column.nested or several:
            problem = f"column {column} holds a list or an object, not one value"
            raise origin.error(problem, _PICK_TEXT if column is roles.text else _PICK_LABEL, *several[:1])
    if choice.text is None and not roles.label and seem_class_names(roles.text.cells):
        raise origin.error(
            f"it seems to hold labels, such as {quote(mode(roles.text.cells))}, and no texts",
            f"Add a column of texts; if these are the texts, give --text-column {roles.text.number}.",
        )
    roles.split = next((c for c in table.columns if c.number not in roles.used and _divides(c)), None)
    _check_widths(table, roles, origin)
    unused = [column for column in table.columns if column.number not in roles.used and any(column.cells)]
    if unused:
        origin.notes.append(f"Ignored {count(len(unused), 'column')}: {listing(unused)}.")
    return roles


def _holds_scores(column: Column) -> bool:
    look = profile(column.cells)
    return look.numeric and look.distinct > _MOST_GRADES and any(map(_FRACTION.search, column.cells))


def splits_of(column: Column) -> list[str | None]:
    """Each row's split; None where the cell names none."""
    return [SPLIT_WORDS.get(cell.lower()) for cell in column.cells]


def _divides(column: Column) -> bool:
    return names.key(column.name) == "split" and len(set(splits_of(column)) - {None}) > 1


def _check_widths(table: Table, roles: Roles, origin: Origin) -> None:
    """A row with too few or too many cells may have its values in the wrong columns."""
    if roles.references and not table.named and not roles.label:
        return  # paraphrase groups may differ in size
    needed = max(column.number for column in (roles.text, roles.label, roles.split) if column)
    for index, cells in table.ragged.items():
        if not needed <= cells <= table.width:
            fix = "Give it both a text and a label, or remove it."
            if cells > table.width:
                fix = "Remove the separator from its text, or wrap the text in quotation marks."
            problem = f"it has {count(cells, 'cell')} where the table has {count(table.width, 'column')}"
            raise origin.error(problem, fix, table.places[index])
    lacking = [table.places[i] for i, cells in table.ragged.items() if any(table.columns[cells].cells)]
    origin.note_rows("Kept {} whose last cells are missing", "row", lacking)


class _Assigner:
    def __init__(self, table: Table, choice: Choice, origin: Origin) -> None:
        self.table, self.choice, self.origin = table, choice, origin
        self._looks: dict[int, Profile] = {}
        # An empty column that has a name stays, so that the message is about its missing values.
        self.columns = [
            column
            for column in table.columns
            if (any(column.cells) or names.is_known(column.name))
            and not column.nested
            and column.number <= (table.width or column.number)
        ]

    def look(self, column: Column) -> Profile:
        if column.number not in self._looks:
            cells, ragged, width = column.cells, self.table.ragged, self.table.width
            whole = (
                [cell for index, cell in enumerate(cells) if ragged.get(index, width) >= width]
                if ragged
                else cells
            )
            self._looks[column.number] = profile(whole if any(whole) else cells)
        return self._looks[column.number]

    def roles(self) -> Roles:
        text = self.chosen(self.choice.text, "--text-column")
        label = None if self.choice.no_labels else self.chosen(self.choice.label, "--label-column")
        if text and text is label:
            raise self.origin.error(f"column {text} cannot be both text and label", _PICK_LABEL)
        free = [column for column in self.columns if column is not text and column is not label]
        named_labels = self.named_labels(free)
        if text is None:
            self.ask_about_nested_texts(free)
            text = self.find_text([c for c in free if c not in named_labels], label)
        others = [column for column in free if column is not text]
        if not label and not self.choice.no_labels:
            label = self.find_label(text, named_labels, others)
        return Roles(text, label, self.find_references(text, label, [c for c in others if c is not label]))

    def chosen(self, option: str | None, flag: str) -> Column | None:
        if option is None:
            return None
        columns, option = self.table.columns, option.strip()
        if option.isdecimal() and len(option) < 10:
            found = [column for column in columns if column.number == int(option)]
        else:
            found = [column for column in columns if column.name == option]
            found = found or [c for c in columns if c.name and names.key(c.name) == names.key(option)]
        if len(found) == 1:
            return found[0]
        problem = f"{flag} {quote(option)} matches {len(found) or 'none'} of its columns: {listing(columns)}"
        by_name = self.table.named and not found and not option.isdecimal()
        fix = suggest(option, [c.name for c in columns if c.name]) if by_name else "Give a column's number."
        raise self.origin.error(problem, fix)

    def named_labels(self, columns: Sequence[Column]) -> list[Column]:
        for tier in names.LABEL:
            found = [column for column in columns if names.key(column.name) in tier]
            if found := [column for column in found if not self.is_named_reference(column)]:
                return found
        return []

    def is_named_reference(self, column: Column) -> bool:
        """`target` may be a class or a sentence."""
        if not names.is_reference(column.name):
            return False
        look = self.look(column)
        return names.key(column.name) != "target" or (look.words > 2 and not look.repeats) or look.words > 4

    def ask_about_nested_texts(self, columns: Sequence[Column]) -> None:
        """An author's name at the top must not win over the sentences one level down."""
        if not self.table.nested_texts or any(names.key(column.name) in names.TEXT for column in columns):
            return
        longest = max((self.look(column).words for column in columns), default=0)
        likely = any(names.key(column.name) in names.LIKELY_TEXT for column in columns)
        found = [
            name
            for name, texts in self.table.nested_texts.items()
            if profile(texts).words > (longest if likely else min(longest, 2))
            or (not likely and names.key(name.rpartition(".")[2]) in names.TEXT | names.LIKELY_TEXT)
        ]
        if found:
            raise self.origin.error(
                f"the texts may be in a nested field: {listing(list(map(quote, found)))}",
                f"Name the field, as in --text-column {found[0]}.",
            )

    def find_text(self, columns: list[Column], label: Column | None) -> Column:
        named = [column for column in columns if names.key(column.name) in names.TEXT]
        if len(named) == 1:
            return named[0]
        if self.table.settled and columns:
            return columns[0]
        worded = [
            c
            for c in columns
            if any(c.cells) and not self.look(c).wordless and not names.is_bookkeeping(c.name)
        ]
        texts = named or [
            column
            for column in worded
            if not any(
                self.look(column).is_label_beside(self.look(other)) for other in worded if other is not column
            )
        ]
        if (
            not self.table.named
            and not texts
            and len(columns) == 1 + (label is None)
            and len(self.table.places) == 1
        ):
            texts = columns[-1:]  # a lone row whose text is a number
        if len(texts) > 1 and self.table.named:
            texts = [column for column in texts if not self.is_named_reference(column)] or texts
            untitled = [column for column in texts if names.key(column.name) not in names.TITLE]
            if len(untitled) == 1 and names.key(untitled[0].name) in names.LIKELY_TEXT:
                return untitled[0]
        if len(texts) == 1:
            return texts[0]
        if texts and not self.table.named and (text := self.text_of_known_layout(texts)):
            return text
        raise self.ambiguous_text(texts)

    def text_of_known_layout(self, texts: list[Column]) -> Column | None:
        looks = [self.look(column) for column in texts]
        short, long = min(look.words for look in looks), max(look.words for look in looks)
        if self.table.separator == "\t" and len(texts) == len(self.columns):
            unlike = (
                long <= 1
                or (short <= 2.5 and long >= 2 * short)
                or (looks[0].rows >= 20 and long > 2.5 * short)
            )
            return None if unlike else texts[0]
        # The class, title and body of AG News and the other corpora of Zhang, Zhao and LeCun (2015).
        layout = len(self.columns) == 3 and [column.number for column in texts] == [2, 3]
        if (
            layout
            and self.table.separator == ","
            and self.look(self.columns[0]).numeric
            and looks[1].words > 2 * looks[0].words
        ):
            self.origin.notes.append(
                "Read 3 columns as class, title and text; --text-column 2 picks the titles."
            )
            return texts[1]
        return None

    def ambiguous_text(self, texts: Sequence[Column]) -> InputError:
        if texts:
            return self.origin.error(f"{len(texts)} columns could be the text: {listing(texts)}", _PICK_TEXT)
        return self.origin.error(
            f"no column holds text: {listing(self.table.columns) or 'it has none'}", _PICK_TEXT
        )

    def find_label(self, text: Column, named: list[Column], others: list[Column]) -> Column | None:
        found = named or [
            column
            for column in others
            if any(column.cells)
            and not (column.lists or names.is_bookkeeping(column.name) or names.is_reference(column.name))
            and self.could_label(column, text)
        ]
        if len(found) > 1 and not named:  # beside classes that repeat, a few distinct numbers are row numbers
            found = [
                c
                for c in found
                if not (self.look(c).numeric and self.look(c).distinct == self.look(c).rows > 1)
            ] or found
        if len(found) > 1:
            raise self.origin.error(f"{len(found)} columns could be the label: {listing(found)}", _PICK_LABEL)
        if found and not named and self.table.named:
            self.origin.notes.append(f"Took column {found[0]} as the label; --label-column changes that.")
        return found[0] if found else None

    def could_label(self, column: Column, text: Column) -> bool:
        look = self.look(column)
        if self.table.named and not (column.name and look.distinct > 1 and look.distinct < look.rows):
            return bool(column.name) and look.usual_labels
        if self.look(text).wordless:
            return not look.serial and look.words <= 4
        return look.is_label_beside(self.look(text)) or (
            self.choice.text is not None and look.words == 1 and not look.serial and look.rows <= 30
        )

    def find_references(self, text: Column, label: Column | None, others: list[Column]) -> list[Column]:
        if self.table.named:
            return [column for column in others if self.is_named_reference(column)]
        if label or self.table.separator != "\t":
            return []
        beyond = [column for column in self.table.columns[self.table.width :] if column is not text]
        worded = [
            c
            for c in others
            if not self.look(c).wordless and not self.look(c).is_label_beside(self.look(text))
        ]
        return worded + beyond if worded and len(worded) == len(others) else worded
