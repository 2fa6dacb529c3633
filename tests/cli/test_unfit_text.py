"""Text that does not fit the model."""

import pytest

import vaeprobe

WORDS = "w1 w2 w3 w4 w5 w6 w7 w8"


def warnings(saved, texts):
    return " ".join(vaeprobe.likelihood(saved, data=texts, samples=8).runs[0].warnings)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (f"{WORDS.upper()} w9", "Lower-case the corpus"),
        (f"{WORDS} w9.", "unknown to the model"),
        ("это совсем другой язык", "100.0% of the corpus's words are unknown"),
    ],
)
def test_text_of_another_kind_brings_the_unknown_word_rate(trained, tmp_path, text, phrase):
    saved = trained.save(tmp_path)
    vocabulary = vaeprobe.load(saved).vocabulary
    assert "w9" in vocabulary.words and "unknown" not in warnings(saved, [WORDS, "w9 w9 w2"])
    assert phrase in warnings(saved, [text, "W9, w9, w2." if "." in text else text])


def test_punctuation_that_sticks_to_words_is_named():
    adapter = vaeprobe.load("ref:LSTM-max-LSTM")
    raw = [f"well, we loved the {item} and its plot, quite moving" for item in ("film", "movie")]
    assert "punctuation split off" in warnings(adapter, raw)


def test_evaluating_on_the_training_file_is_pointed_out(trained, tmp_path):
    saved = trained.save(tmp_path)
    assert "100% of the evaluated rows are also training rows" in warnings(
        saved, tmp_path / "corpus/train.tsv"
    )
    assert "training rows" not in warnings("ref:LSTM-max-LSTM", ["okay we found the laptop faulty and poor"])


def test_a_few_training_rows_among_the_evaluated_ones_are_counted():
    documents = vaeprobe.read_corpus("generated:reviews")["test"].documents
    corpus = vaeprobe.Corpus.of(train=documents[:52], test=documents[50:100])
    run = vaeprobe.likelihood("ref:LSTM-LM", data=corpus).runs[0]
    assert "The training split has the text of 2 of the 50 evaluated rows." in run.notes
    assert not run.warnings


def test_one_long_row_among_thousands_is_counted():
    texts = ["the child finds a bag ."] * 3000 + ["the child finds a bag and " * 9]
    notes = vaeprobe.likelihood("ref:Beta-VAE", data=texts, samples=8).runs[0].notes
    assert "The model reads only the beginning of 1 of 3,001 rows." in notes


@pytest.mark.parametrize(
    "command", [["likelihood"], ["gate"], ["compare", "ref:AE", "--probe", "likelihood"]]
)
def test_every_kind_of_report_counts_the_rows_that_were_skipped(probe, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text(
        "text,label\nso the plot was very moving .,1\n,0\nnow the soup was very bland .,0\n"
    )
    (tmp_path / "probe.toml").write_text('[gate]\n"likelihood.reconstruction" = { min = 0 }\nmin_rows = 2')
    outcome = probe(*command, "ref:LSTM-LM", "--data", "rows.csv")
    assert outcome.code == 0 and "Skipped 1 row with no text (line 3)" in outcome.out


@pytest.mark.parametrize(("foreign", "warned"), [(2, False), (30, True)])
def test_a_minority_of_rows_in_another_script_is_counted(foreign, warned):
    own = [row.text for row in vaeprobe.read_corpus("generated:reviews")["test"].documents[: 100 - foreign]]
    run = vaeprobe.likelihood("ref:LSTM-LM", data=own + ["这家餐厅的食物非常好吃"] * foreign).runs[0]
    said = " ".join(run.warnings if warned else run.notes)
    assert f"In {foreign} of 100 rows, most words are unknown" in said
    assert f"In {foreign} of 100 rows, the script has no spaces" in said
    assert bool(run.warnings) == warned


def test_segmented_text_and_a_name_in_another_script_are_not_called_unspaced():
    run = vaeprobe.likelihood(
        "ref:LSTM-LM", data=["这家 餐厅 的 食物 非常 好吃", "we loved the 東京 film"]
    ).runs[0]
    assert "In 1 of 2 rows, most words" in " ".join(run.warnings)
    assert "no spaces" not in " ".join([*run.warnings, *run.notes])


@pytest.mark.parametrize("layout", ["<s> {} </s>", "[CLS] {}", "{} <EOS>", "{}<|endoftext|>"])
def test_markers_around_the_texts_are_pointed_out(layout):
    assert "In 1 of 1 rows, a marker" in warnings("ref:LSTM-LM", [layout.format("we loved the film")])


def test_texts_of_one_word_matter_only_when_most_are():
    assert "In 2 of 3 rows, the text is one word" in warnings("ref:LSTM-LM", ["we", "loved", "the film"])
    assert "one word" not in warnings("ref:LSTM-LM", ["we", "loved the film"])


@pytest.mark.parametrize(
    ("output", "kept", "is_said"),
    [
        ("Deck {} sank.", 1, False),
        ("deck {} sank.", 1, True),
        ("Deck {} sank .", 1, True),
        ("<s> Deck {} sank. </s> <pad>", 1, False),
        ("a boat {} rose again today", 0, False),
    ],
)
def test_saved_reconstructions_that_are_written_otherwise(tmp_path, output, kept, is_said):
    saved = tmp_path / "outputs.tsv"
    rows = [f"Deck {at} sank.\t{output.format(at)}" for at in range(20)]
    saved.write_text("\n".join(["text\treconstruction", *rows]))
    run = vaeprobe.memorization(saved).runs[0]
    assert [run.value(f"memorization.{name}") for name in ("first_word", "length", "exact")] == [kept] * 3
    assert any("lower case" in line for line in run.warnings) == is_said
