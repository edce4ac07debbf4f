"""CoNLL files."""

import pytest
from helpers import load

from lazyset import load_dataset
from lazyset.errors import DataWarning

UNTIDY = "-DOCSTART- -X- O\n\nEU NNP B\nx  y\n# c d\n \n\nz\ta b c\r\n-DOCSTART- q\n é k "


@pytest.mark.filterwarnings("ignore::lazyset.errors.DataWarning")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"column_names": ["a", "b", "c"]},
        {"column_names": ["a", "b"], "delimiter": "\t"},
        {"column_names": ["a", "b"], "delimiter": " "},
        {"comment_prefix": "#", "skip_docstart": False},
    ],
)
def test_it_reads_as_in_datasets(write, same, streaming, options):
    path = write("a.conll", UNTIDY)
    same(lambda lib: load("conll", path, streaming, lib, **options))


def test_tags_become_classes(write, same):
    path = write("a.conll", "a O\nb B\n")

    def program(lib):
        features = lib.Features({"t": lib.List(lib.Value("string")), "n": lib.List(lib.ClassLabel(names=["O", "B"]))})
        return load("conll", path, lib=lib, column_names=["t", "n"], features=features)

    assert same(program)[0]["n"] == [0, 1]


@pytest.mark.parametrize(("line", "told"), [("b O X", "left out"), ("b", "missing")])
def test_a_line_of_another_width_is_named(write, streaming, line, told):
    with pytest.warns(DataWarning, match=f"line 3: .*{told}"):
        list(load("conll", write("a.conll", f"a O\n\n{line}\n"), streaming, column_names=["t", "n"]))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_no_sentence_is_cut_between_batches(write, end):
    path = write("a.conll", f"1\xa0000{end}b{end} {end}" * 20_000)
    assert load("conll", path)["tokens"] == [["1\xa0000", "b"]] * 20_000


def test_conllu_follows_its_standard(write):
    [row] = load_dataset(write("a.conllu", "# text = x\n1\tNew York\t_\tPROPN" + "\t_" * 6 + "\n\n"), split="train")
    assert (row["id"], row["tokens"], row["upos"]) == (["1"], ["New York"], ["PROPN"])
