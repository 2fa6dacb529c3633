import bz2
import csv
import gzip
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vaeprobe.corpus import Document, read_corpus

ROWS = [
    ("up", "the ferry sailed on time ."),
    ("down", "rain , wind ; no shelter at the pier"),
    ("up", "a naïve but cheerful guide"),
    ("down", '" scenic " meant a car park'),
    ("up", "NaN"),
    ("down", "=SUM(A1) [red] <i> tickets"),
    ("up", "1,200 steps and worth each one"),
    ("down", "the cabin smelled of diesel"),
]
DOCUMENTS = [Document(text, label) for label, text in ROWS]
RECORDS = [{"text": text, "label": label} for label, text in ROWS]
TSV = "".join(f"{label}\t{text}\n" for label, text in ROWS)


def written(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


HEADED = [("label", "text"), *ROWS]
CLEAN = {
    "plain.tsv": TSV,
    "no-extension": TSV,
    "no-last-newline.txt": TSV.rstrip(),
    "mac.tsv": TSV.replace("\n", "\r"),
    "trailing-tabs.tsv": TSV.replace("\n", "\t\t\n"),
    "one-trailing-tab.tsv": TSV.replace("\n", "\t\n", 1),
    "text-first.tsv": "".join(f"{text}\t{label}\n" for label, text in ROWS),
    "tabs.csv": TSV,
    "bom.tsv": TSV.encode("utf-8-sig"),
    "joined-boms.tsv": b"".join(line.encode("utf-8-sig") for line in TSV.splitlines(True)),
    "rows.tsv.gz": gzip.compress(TSV.encode()),
    "rows.tsv.bz2": bz2.compress(TSV.encode()),
    "rows.tsv.xz": lzma.compress(TSV.encode()),
    "header.csv": written(HEADED),
    "header.txt": written([(" LABEL", "Sentence "), *ROWS]),
    "bare.csv": written(ROWS),
    "pipes.txt": written(HEADED, delimiter="|"),
    "tildes.txt": written(HEADED, delimiter="~"),
    "quoted.csv": written(HEADED, quoting=csv.QUOTE_ALL),
    "spaced.csv": written(HEADED, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for label, text in ROWS),
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "lines.txt": "\n".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps(RECORDS, indent=1),
    "array.jsonl": json.dumps(RECORDS),
    "pairs.json": json.dumps(ROWS),
    "wrapped.json": json.dumps({"version": 2, "data": RECORDS}),
    "split.json": json.dumps({"columns": ["label", "text"], "data": ROWS}),
    "columns.json": json.dumps({k: dict(enumerate(r[k] for r in RECORDS)) for k in ("text", "label")}),
    "lists.json": json.dumps({k: [r[k] for r in RECORDS] for k in ("text", "label")}),
    "rows.parquet": parquet(pa.Table.from_pylist(RECORDS)),
}
NOTED = {
    "windows.tsv": (TSV.encode("cp1252"), "as Windows-1252"),
    "utf16.txt": (TSV.encode("utf-16"), "as UTF-16"),
    "utf32.txt": (TSV.encode("utf-32"), "as UTF-32"),
    "bare.txt": (written(ROWS), "Took ',' for the separator"),
    "semicolons.csv": (written(ROWS, delimiter=";"), "Took ';' for the separator"),
    "decomposed.tsv": (TSV.replace("ï", "i\u0308"), "accents of 1 text"),
    "blank.tsv": (TSV.replace("\n", "\n \n", 2), "2 blank rows (first: line 2)"),
    "sep.csv": ("sep=;\n" + written(HEADED, delimiter=";"), "1 line that names the separator"),
    "title.csv": ("Ferry survey, May\nexported today\n" + written(HEADED), "2 lines above the header"),
    "title.tsv": ("Ferry survey\nlabel\ttext\n" + TSV, "1 line above the header"),
    "excel.txt": (written(HEADED, delimiter="\t"), "quotation marks around 1 cell"),
    "index.csv": (written([("", "label", "text")] + [(i, *r) for i, r in enumerate(ROWS)]), "1 column"),
    "r.csv": (written([HEADED[0]] + [(i, *r) for i, r in enumerate(ROWS, 1)]), "Ignored 1 column"),
    "numbered.tsv": ("".join(f"{i}\t{a}\t{b}\n" for i, (a, b) in enumerate(ROWS)), "Ignored 1 column"),
    "column-numbers.csv": (written([(0, 1), *ROWS]), "1 row of column numbers"),
    "joined.csv": (written([*HEADED[:4], HEADED[0], *HEADED[4:]]), "1 repeated header (line 5)"),
    "foreign.csv": (written([("Urteil", "Satz"), *ROWS]), "Took line 1 as the header"),
    "empty-text.tsv": (TSV + "up\t\n", "1 row with no text (line 9)"),
    "case.tsv": (TSV.replace("up\t", "Up.\t", 1), "Respelled 1 label: 'Up.' as 'up'"),
    "web.tsv": (TSV.replace(" ", "\xa0", 2), "no-break spaces of 1 text"),
    "colour.tsv": (TSV.replace("ferry", "\x1b[1;32mferry\x1b[0m"), "colour codes from 1 text"),
    "survey.csv": (written([("Would you sail again?", "Tell us why, in brief."), *ROWS]), "as the header"),
    "table.md": (written([HEADED[0], ("---", ":--"), *ROWS], delimiter="|"), "1 rule"),
    "nul.tsv": (TSV.replace("\n", "\0\n", 1), "1 NUL"),
    "fence.tsv": (f"```tsv\n{TSV}```\n", "code fence"),
}


@pytest.mark.parametrize("name", CLEAN)
def test_every_format_gives_the_same_documents_and_no_notes(read, name):
    split = read(CLEAN[name], name)
    assert (split.documents, split.notes) == (DOCUMENTS, ())


@pytest.mark.parametrize("name", NOTED)
def test_what_is_skipped_or_retyped_is_counted(read, name):
    content, note = NOTED[name]
    split = read(content, name)
    assert split.documents == DOCUMENTS
    assert note in " ".join(split.notes)


@pytest.mark.parametrize("name", ["prose.txt", "prose.csv", "prose"])
@pytest.mark.parametrize(
    "lines",
    [
        ["well, we sailed", "yes, it rained", "sadly, nobody came", "still, we went"],
        ["we sailed ; it rained", "we docked ; it stopped"],
        ["it was late, however", "it was cheap, too", "it was wet, alas"],
        ["1,000 came aboard", "1,500 stayed ashore", "1,200 swam"],
        ["in 1990, it sank", "in 1991, it was raised"],
        ["[red] is a colour", "{braces} are not JSON"],
        ['" ahoy " he said', 'she said " no'],
        ["a line\u2028with a Unicode break", "and a form\x0cfeed"],
        ["one, single line"],
        ["see decks 4,5 and 6"],
        ["we left, it rained", "title, date", "they came, we went"],
        ["it sank in may, 1990", "it rose in june, 1990", "it sank again, 1990", "it was sold, 1990"],
    ],
)
def test_prose_is_never_a_table(read, name, lines):
    assert read("\n".join(lines), name).documents == [Document(line) for line in lines]


@pytest.mark.parametrize(
    "rows",
    [
        [("1", "fine")],
        [("5", "Review"), ("1", "Awful")],
        [("5", "Text"), ("1", "Not for me"), ("5", "A fine boat")],
        [("2", "1984"), ("5", "a long and calm crossing")],
        [("pos", "good"), ("neg", "bad")],
        [("Travel", "ferries resume"), ("Weather", "gales ahead")],
        [("question", "text"), ("question", "when do we sail ?"), ("answer", "at noon today")],
        [("very bad", "the engine failed at sea"), ("very good", "dolphins swam beside us all day")] * 2,
        [("1", '" Calm "'), ("0", '" Rough , very "')],
        [("1", '"it opens here'), ("0", 'and closes here"')],
        [("好", "这条船很快也很干净"), ("差", "我们等了三个小时")],
        [(str(i % 2), "yes" if i % 3 else "no") for i in range(60)],
        [(f"c{i // 3}", f"crossing number {i}") for i in range(900)],
    ],
)
def test_small_and_odd_labelled_files(read, rows):
    split = read("".join(f"{label}\t{text}\n" for label, text in rows))
    assert (split.documents, split.notes) == ([Document(text, label) for label, text in rows], ())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("word", ["naïve", "wasn’t", "½", "™", "œuvre", "“great”"])
def test_one_rare_character_is_read_right_in_a_short_file(read, encoding, word):
    lines = [f"{word} we said", "the ferry sailed on time"]
    assert read("\n".join(lines).encode(encoding), "a.txt").documents == [Document(line) for line in lines]


def test_valid_utf8_is_never_taken_for_another_encoding(read):
    lines = ["it was all µ fresh and", "™ CC(=O)O[C@@H]1"]
    assert [each.text for each in read(f"1\t{lines[0]}\n0\t{lines[1]}\n").documents] == lines


def test_numeric_labels_have_one_spelling(read):
    split = read("1\ta b\n1.0\tc d\n 1 \te f\n1.000e+00\tg h\n0,0\ti j\n-1\tk l\n2.5\tm n\n")
    assert [document.label for document in split.documents] == ["1", "1", "1", "1", "0", "-1", "2.5"]
    assert "Respelled 3 labels" in split.notes[0]


def test_a_lone_label_is_pointed_out(read):
    assert read(TSV * 10 + "total\t80 rows in all\n").notes == (
        "Kept 1 row whose label no other row has (line 81).",
    )


def test_json_values_that_are_not_strings(read):
    lines = '{"text": 42, "label": 1.0}\n{"text": null, "label": 0}\n{"text": "half \\ud83d", "label": 0}'
    split = read(lines, "a.jsonl")
    assert split.documents == [Document("42", "1"), Document("half \ufffd", "0")]
    assert len(split.notes) == 4


def test_a_line_break_inside_quotation_marks(read):
    split = read('text,label\n"two\nlines",a\none line,b\n', "a.csv")
    assert split.documents == [Document("two\nlines", "a"), Document("one line", "b")]
    assert "1 row with a line break" in split.notes[0]


@pytest.mark.parametrize("separator", ",;\t")
def test_one_column_of_csv(read, separator):
    split = read(written([("text",)] + [(text,) for _, text in ROWS], delimiter=separator), "a.csv")
    assert split.documents == [Document(text) for _, text in ROWS]


@pytest.mark.parametrize("column", ["2", "body", " BODY"])
def test_columns_by_name_or_number(read, column):
    table = "lead,body,kind,mood\nwe sail,the tide is high,a,x\nwe wait,the tide is low,b,y\n"
    split = read(table, "a.csv", text_column=column, label_column="mood")
    assert split.documents == [Document("the tide is high", "x"), Document("the tide is low", "y")]


@pytest.mark.parametrize("content", [TSV, written(HEADED), CLEAN["fasttext.txt"], CLEAN["lines.jsonl"]])
def test_label_column_none(read, content):
    assert read(content, "a.txt", label_column="none").documents == [Document(text) for _, text in ROWS]


def test_paraphrase_groups_may_differ_in_size(read):
    groups = [
        ("a boat leaves port", "a ship sets out"),
        ("gulls circle the mast", "birds fly overhead", "some gulls wheel above"),
        ("the sea is calm", "there are no waves"),
    ]
    expected = [Document(text, None, tuple(rest)) for text, *rest in groups]
    assert read("\n".join(map("\t".join, groups))).documents == expected
    records = [{"text": text, "references": rest} for text, *rest in groups]
    assert read(json.dumps(records), "a.json").documents == expected
    assert read(parquet(pa.Table.from_pylist(records)), "a.parquet").documents == expected
    assert read("source\ttarget\n" + "\t".join(groups[0])).documents == expected[:1]


def test_quora_keeps_duplicates_only(read):
    split = read(
        "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n"
        "0\t1\t2\tWhy do boats float?\tWhat is a keel?\t0\n"
        '1\t3\t4\tWhat is "port"?\tWhich side is port?\t1\n'
    )
    assert split.documents == [Document('What is "port"?', None, ("Which side is port?",))]
    assert split.notes == ("Skipped 1 pair not marked as duplicates (line 2).",)


def test_coco_captions_are_grouped_by_image(read):
    captions = [(7, "A red buoy. "), (3, "A pier."), (7, "A buoy afloat.\n"), (3, "A jetty.")]
    content = {"images": [{"id": 3}], "annotations": [{"image_id": i, "caption": c} for i, c in captions]}
    assert read(json.dumps(content), "captions.json").documents == [
        Document("A red buoy.", None, ("A buoy afloat.",)),
        Document("A pier.", None, ("A jetty.",)),
    ]


def test_class_title_and_body(read):
    rows = [
        (1, "Port shut", "Gales closed the harbour for a second day."),
        (2, "Fares up", "A ticket costs more from the first of May."),
    ]
    content = written(rows, quoting=csv.QUOTE_ALL)
    split = read(content, "news.csv")
    assert split.documents == [Document(body, str(label)) for label, _, body in rows]
    assert "--text-column 2" in split.notes[0]
    assert read(content, "news.csv", text_column="2").documents[1] == Document("Fares up", "2")


def test_parquet_class_names_and_withheld_labels(read):
    info = json.dumps({"info": {"features": {"label": {"names": ["down", "up"], "_type": "ClassLabel"}}}})

    def labels(numbers):
        table = pa.table({"text": ["a b", "c d"], "label": numbers, "image": [b"x", b"y"]})
        split = read(parquet(table.replace_schema_metadata({"huggingface": info})), "a.parquet")
        return [document.label for document in split.documents]

    assert labels([1, 0]) == ["up", "down"]
    assert labels([-1, -1]) == [None, None]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TSV.encode()))))
    corpus = read_corpus("-", split="valid")
    assert (corpus["valid"].documents, corpus.files) == (DOCUMENTS, {})


def test_a_nul_that_json_spells_out_is_removed(read):
    split = read('{"text": "we sailed at dawn\\u0000"}\n{"text": "we came back"}\n', "a.jsonl")
    assert [document.text for document in split.documents] == ["we sailed at dawn", "we came back"]
    assert split.notes == ("Removed the NUL characters of 1 text (line 1).",)
