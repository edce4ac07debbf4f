"""XML files."""

import pytest
from helpers import column, load

import lazyset
from lazyset.errors import DatasetGenerationError


@pytest.mark.parametrize("name", [None, "page"])
def test_it_reads_as_in_datasets(write, hf, streaming, name):
    files = [write("a.xml", "<a>\r\n\r\n<b>é &amp;</b></a>\n"), write("b.xml", "<unclosed>"), write("c.xml", "")]
    ours, theirs = (name and lib.Features({name: lib.Value("string")}) for lib in (lazyset, hf))
    # Its `load_dataset` fails on every XML file, so its reader is given the paths directly.
    tables = hf.load_dataset_builder("xml", data_files=files, features=theirs)._generate_tables(files)
    assert list(load("xml", files, streaming, features=ours)) == [row for _, t in tables for row in t.to_pylist()]


@pytest.mark.parametrize(("declared", "used"), [("ISO-8859-1", "latin-1"), ("UTF-16", "utf-16"), ("UTF-16", "utf-8")])
def test_the_declared_encoding(write, declared, used):
    text = f'<?xml version="1.0" encoding="{declared}"?><a>é</a>'
    assert column(load("xml", write("a.xml", text.encode(used))), "xml") == [text]


def test_an_undeclared_encoding_is_asked_for(write):
    with pytest.raises(DatasetGenerationError, match=r"line 1.*encoding="):
        load("xml", write("a.xml", b"<a>\xe9</a>"))
