"""The views of datasets in a notebook, `%%sql`, the example notebook, and the pages in a browser."""

import datetime
import decimal
import html
import io
import itertools
import re
import sys
import time
from pathlib import Path

import nbformat
import numpy as np
import PIL.Image
import pyarrow as pa
import pytest
from browsers import chromium
from helpers import call_log, column, load, png_bytes, run_script, zip_bytes
from IPython.core.error import UsageError
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import InteractiveShell
from nbclient import NotebookClient
from traitlets.config import Config

from lazyset import (
    Audio,
    ClassLabel,
    Dataset,
    DatasetDict,
    Features,
    Image,
    IterableDataset,
    IterableDatasetDict,
    Json,
    List,
    Value,
    Video,
)
from lazyset.distributed import split_dataset_by_node
from lazyset.physical.results import is_pending

EXAMPLE = Path(__file__).parents[2] / "docs/examples/explore.ipynb"
MARKUP = "\"'><i id=injected>x</i>"


def words(markup):
    return " ".join(html.unescape(re.sub("<style>.*?</style>|<[^>]*>", "", markup)).split())


def shown(view):
    return words(view._repr_html_())


def cells(view):
    closed = re.sub('(?s)<div class="lz-whole">.*?</div>', "", view._repr_html_())
    rows = re.findall("<tr>(<td.*?)</tr>", closed)
    return [list(map(words, re.findall("<td.*?</td>", row)))[1:] for row in rows]


def one(value, feature=None):
    return Dataset.from_dict({"value": [value]}, feature and Features(value=feature))


def tone(seconds, rate=16_000):
    return {"array": np.sin(np.arange(int(seconds * rate)) / 5) / 4, "sampling_rate": rate}


def with_markup():
    """It has markup in every place where a user can put text."""
    features = {MARKUP: Value("string"), "label": List(ClassLabel(names=[MARKUP])), "json": Json(), "image": Image()}
    row = {MARKUP: MARKUP, "label": [0], "json": {MARKUP: 1}, "image": "<b id=injected>.png", "s": {MARKUP: "</table>"}}
    ds = Dataset.from_list([row], Features(features | {"s": {MARKUP: Value("string")}}))

    def fail(row):
        raise ValueError(MARKUP)

    wide = Dataset.from_dict({f"{number}{MARKUP}": [1] for number in range(32)})
    return DatasetDict({MARKUP: ds, "fails": ds.to_iterable_dataset().map(fail), "wide": wide, f"{MARKUP}2": None})


@pytest.mark.parametrize(
    ("value", "feature", "expected"),
    [
        (1, ClassLabel(names=["no", "yes"]), "yes"),
        (-1, ClassLabel(names=["no"]), "unlabelled"),
        ([{"tag": [1, 0]}], List({"tag": List(ClassLabel(names=["O", "PER"]))}), "[{tag: [PER O]}]"),
        (None, Value("string"), "null"),
        ("", None, '""'),
        ("a\nb\0", None, "a↵ b\ufffd"),
        ("é" * 100_000, None, "é" * 159 + "…"),
        (["a", None], None, '["a", null]'),
        (list(range(100_000)), None, "[0, 1, 2, 3, 4, 5, 6, 7, … 99,992 more]"),
        (0.1, Value("float32"), "0.1"),
        (2.0, None, "2.0"),
        (1234567.89, None, "1234567.9"),
        (float("nan"), None, "nan"),
        (decimal.Decimal("1.50"), None, "1.50"),
        (datetime.date(2020, 1, 2), None, "2020-01-02"),
        (b"\0\xff" * 1000, None, "00 ff 00 ff 00 ff 00 ff … 2.0 kB"),
        ({"a": [1]}, Json(), '{"a":[1]}'),
        (b"not a film", Video(), "video · 10 bytes"),
        (b"not a picture", Image(), "image · cannot be shown"),
        (b"not a sound", Audio(), "audio · cannot be shown"),
        ("missing/cat.png", Image(), "image · cat.png · no such file"),
        (png_bytes(), Image(decode=False), "2\xd73"),
        (np.arange(12, dtype=np.float32).reshape(3, 4), Image(), "4\xd73"),
        (tone(0.5), Audio(), "0.5 s · 16 kHz"),
        (tone(0), Audio(), "audio · 0.0 s · 16 kHz"),
        (tone(75, 8000), Audio(), "first 10 s of 1 min 15 s · 8 kHz"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_is_shown(value, feature, expected, streaming):
    ds = one(value, feature)
    assert cells(ds.to_iterable_dataset() if streaming else ds) == [[expected]]


def test_arrows_rarer_types_are_shown(parquet):
    pairs = pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8()))
    ds = load("parquet", parquet({"map": pairs, "far": pa.array([4_000_000], pa.date32()), "none": pa.nulls(1)}))
    assert cells(ds) == [['{"k": 1}', "12921-08-18", "null"]]


def test_a_view_tells_the_shape_and_the_types(numbers):
    assert shown(numbers).startswith("Dataset 20,000 rows · 2 columnsidint64textstring")
    assert shown(numbers).endswith("First 10 of 20,000 rows.")
    assert [len(cells(numbers.take(n).with_format("numpy"))) for n in (0, 25, 26)] == [0, 25, 10]
    assert shown(Dataset.from_dict({})) == "Dataset 0 rows · 0 columns"
    assert shown(DatasetDict()) == "DatasetDict 0 splits"


def test_a_view_has_the_rows_that_head_asked_for(numbers):
    stream = numbers.to_iterable_dataset()
    heads = numbers.head(40), numbers.shuffle(seed=0).head(40), stream.head(40), stream.head(40).cache()
    assert [len(cells(each)) for each in (*heads, numbers.head(40).select_columns("id").cache())] == [40] * 5
    assert shown(numbers.head(5000)).endswith("First 1000 of 5,000 rows.")


def test_a_long_cell_opens(browser, tmp_path):
    text = "word " * 200 + "\n" + MARKUP
    (path := tmp_path / "page.html").write_text('<meta charset="utf-8">' + one(text)._repr_html_(), "utf-8")
    browser.get(path.as_uri())
    cell = browser.find_element("css selector", "td.lz-long")
    assert cell.text.endswith("word…")
    cell.find_element("css selector", "summary").click()
    assert cell.text == text
    assert "<details" not in one("short")._repr_html_()


def test_a_result_is_not_held_back_by_columns_that_it_does_not_read(parquet, monkeypatch):
    monkeypatch.setattr("lazyset.physical.budget._MOST_BYTES", 1 << 20)
    monkeypatch.setattr("lazyset.physical.budget._SECONDS", 600)
    monkeypatch.setattr("lazyset.physical.budget._QUERY_SECONDS", 600)
    ds = load("parquet", parquet({"kind": ["a", "b"] * 1000, "text": [f"{n:5000}" for n in range(2000)]}))
    assert cells(ds.value_counts("kind")) == [["a", "1000"], ["b", "1000"]]
    assert cells(ds.sort("kind", reverse=True))[0][0] == "b"
    assert cells(ds.filter("kind = 'a'").sql("select count(*) from self")) == [["1000"]]
    assert "not computed" in shown(ds.value_counts("text"))


def test_a_shuffled_view_has_the_first_rows(numbers):
    shuffled = numbers.shuffle(seed=0)
    found = [int(row[0]) for row in cells(shuffled)]
    assert found and found == shuffled["id"][: len(found)]


def test_a_description_is_whole_and_has_bars():
    described = Dataset.from_dict({f"c{number}": [1, 1, 3] for number in range(27)}).describe()
    page = described._repr_html_()
    assert (page.count("<svg"), page.count("<rect")) == (27, 81)
    assert "<svg" in described.sql("select histogram from self limit 1").cache()._repr_html_()


def test_a_page_is_bounded():
    wide = Dataset.from_dict({f"c{number}": [[["<" * 300] * 20] * 3] * 10 for number in range(200)})
    assert "170 more columns: c30, c31" in shown(wide)
    assert len(wide._repr_html_()) < 700_000
    noise = io.BytesIO()
    PIL.Image.fromarray(np.random.default_rng(0).integers(0, 255, (112, 224, 4), np.uint8)).save(noise, "PNG")
    images = Dataset.from_dict({"image": [noise.getvalue()] * 10}, Features(image=Image()))
    splits = DatasetDict({f"s{number}": images for number in range(100)})
    assert len(splits._repr_html_()) < 1_500_000
    assert "94 more splits: s6" in shown(splits)
    assert len(one(tone(600), Audio())._repr_html_()) < 150_000


def test_a_local_file_is_drawn_and_a_url_is_not_fetched(write, monkeypatch):
    fetched = []
    monkeypatch.setattr("lazyset.features.media.base.Urls.read", fetched.append)
    paths = [write("a.png", png_bytes()), "http://127.0.0.1:9/b.png"]
    ds = Dataset.from_dict({"image": paths}, Features(image=Image()))
    assert (cells(ds), fetched) == ([["2\xd73"], ["image · b.png · not fetched"]], [])
    ds._plan.features["image"].follows = "nothing"  # As when a remote file declared it.
    assert "<img" not in ds._repr_html_()


def test_images_in_a_local_zip_are_drawn(write):
    archive = write("pets.zip", zip_bytes({"cat/a.png": png_bytes(), "dog/b.png": png_bytes(4)}))
    assert cells(load("imagefolder", archive)) == [["2\xd73", "cat"], ["4\xd73", "dog"]]


def test_the_rows_of_a_large_input_are_not_counted(numbers, monkeypatch):
    monkeypatch.setattr("lazyset.display.preview._MOST_BYTES_COUNTED", 0)
    many, few = numbers.sql("from self"), numbers.sql("from self limit 15")
    assert many[0] == few[0]
    assert shown(many).endswith("First 10 rows. len() counts them all.")
    assert len(cells(few)) == 15 and shown(few).startswith("Dataset 15 rows")


def test_a_missing_extra_gives_a_placeholder(monkeypatch):
    image, sound = one(png_bytes(), Image()), one(tone(0.1), Audio())
    monkeypatch.setitem(sys.modules, "soundfile", None)
    monkeypatch.delitem(sys.modules, "PIL.Image")
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert cells(image) + cells(sound) == [["image · needs lazyset[image]"], ["audio · needs lazyset[audio]"]]


def test_the_users_text_is_escaped():
    page = with_markup()._repr_html_()
    assert not re.search("<[ib] id|<script", page)
    assert page.count("</table>") == 3
    assert "\ud800" not in DatasetDict({"\ud800": one(1)})._repr_html_()


def test_ipython_finishes_no_deferred_work(tmp_path):
    note, noted = call_log(tmp_path / "log")
    ds = Dataset.from_dict({"id": range(80_000)})
    mapped = ds.map(lambda row: {"n": note(1)}, lazy="always")
    strict = ds.filter(lambda row: note(1) < 0, lazy="always")
    for view in (mapped, strict, DatasetDict(a=strict), [strict]):
        formats = DisplayFormatter().format(view)[0]
        assert ("text/html" in formats) != isinstance(view, list)
    assert is_pending(mapped._plan) and is_pending(strict._plan) and len(noted()) < 60_000
    assert cells(mapped)[0] == ["0", "2"]
    assert "rows not counted yet" in shown(strict) and ".head().cache() computes" in shown(strict)
    assert len(cells(mapped.sort("n").head().cache())) == 5


def test_plain_text_is_the_repr_when_that_is_free(numbers):
    stream = numbers.to_iterable_dataset(2)
    for view in (numbers, stream, DatasetDict(a=numbers, b=numbers), IterableDatasetDict(a=stream)):
        assert DisplayFormatter().format(view)[0]["text/plain"] == repr(view)


def test_a_functions_error_is_a_note(streaming):
    ds = Dataset.from_dict({"id": range(80_000)})
    ds = (ds.to_iterable_dataset() if streaming else ds).map(lambda row: {"n": 1 // (row["id"] - 5000)}).skip(5000)
    assert "Reading the rows failed. ZeroDivisionError: " in shown(ds) and "by zero" in shown(ds)
    assert "<lambda>" in shown(ds)
    with pytest.raises(ZeroDivisionError):
        next(iter(ds))


def test_a_view_leaves_a_stream_where_it_was(numbers):
    seen = []
    stream = numbers.to_iterable_dataset(4).map(lambda row: seen.append(row["id"]) or {"twice": 2 * row["id"]})
    assert cells(stream)[1] == ["1", "row 1", "2"] and not seen
    rows = iter(stream)
    assert column(itertools.islice(rows, 3)) == [0, 1, 2]
    state = stream.state_dict()
    DisplayFormatter().format(stream)
    assert (stream.state_dict(), next(rows)["id"]) == (state, 3)
    stream.load_state_dict(state)
    DisplayFormatter().format(IterableDatasetDict(train=stream))
    assert next(iter(stream))["id"] == 3


def test_a_streams_rows_are_named_for_what_they_are(numbers):
    stream = numbers.to_iterable_dataset(4)
    assert shown(stream).startswith("IterableDataset 4 shards · 2 columns")
    assert shown(stream).endswith("First 10 rows.")
    assert shown(stream.take(3)).endswith("All 3 rows.")
    assert shown(stream.take(0)).endswith("The stream has no rows.")
    assert "A sample of 10 rows" in shown(stream.shuffle(seed=0))
    assert "A sample of 10 rows" in shown(split_dataset_by_node(stream, 1, 2))


def test_a_view_runs_no_generator_and_no_side_effect(numbers, tmp_path):
    def rows():
        (tmp_path / "ran").touch()
        yield {"id": 0}

    writing = numbers.to_iterable_dataset().map(lambda row: {"n": (tmp_path / "ran").write_text("x")})
    assert "come from a generator" in shown(IterableDataset.from_generator(rows))
    assert "side effects" in shown(writing) and "columns not known yet" in shown(writing)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("predicate", ["id < 0", lambda row: False, lambda row: time.sleep(0.05)])
def test_a_view_gives_up_on_an_endless_search(numbers, predicate):
    assert "more work than a view does" in shown(numbers.to_iterable_dataset().repeat(None).filter(predicate))


def test_lazyset_does_not_import_ipython(tmp_path):
    script = (
        "import sys, lazyset; lazyset.Dataset.from_dict({'a': [1]})._repr_html_(); assert 'IPython' not in sys.modules"
    )
    run_script(tmp_path, script)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # A shell puts its own there.
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    shell.run_line_magic("load_ext", "lazyset")
    ds = Dataset.from_dict({"n": [1, 2, 3]})
    shell.user_ns.update(ds=ds, stream=ds.to_iterable_dataset(), parts=DatasetDict(train=ds, test=ds.take(1)))
    return shell


def test_sql_knows_the_notebooks_variables(shell):
    shell.user_ns.update(least=np.int64(2), among=np.array([2, 3]), text="'; drop")
    query = """select n, $text as text, '$5 $no' as "$nor", $$ $never $$ as quoted -- $neither
        from stream anti join parts_test using (n) where n >= $least and n in $among order by n"""
    result = shell.run_cell_magic("sql", " found ", query)
    assert result is shell.user_ns["found"]
    assert cells(result) == [[n, "'; drop", "$5 $no", "$never"] for n in "23"]
    assert shell.run_line_magic("sql", "select {'least': $least} as s from found limit 1")[0] == {"s": {"least": 2}}


@pytest.mark.parametrize("query", ["from ds", "from query_table('ds')"])
def test_sql_leaves_other_datasets_alone(shell, query):
    shell.user_ns["other"] = other = Dataset.from_dict({"id": range(80_000)}).map(lambda row: {"n": 1})
    assert len(shell.run_line_magic("sql", query)) == 3
    assert is_pending(other._plan) and other[0]["n"] == 1


@pytest.mark.parametrize(
    ("line", "query", "message"),
    [
        ("x", "selec 1", "syntax error"),
        ("x", "select m from ds", "The columns are"),
        ("x", "from parts", "parts_train"),
        ("x", "select $nothing", "no variable is named 'nothing'"),
        ("x", "from $ds", "without the"),
        ("x", "select ('a' || n)::int from ds", "Could not convert"),
        ("x", "drop table ds", "one SELECT"),
        ("x", " \n", "Write a query"),
        ("select n", "from ds", "a variable's name"),
    ],
)
def test_a_mistake_in_sql_is_one_line(shell, line, query, message):
    with pytest.raises(UsageError, match=message) as caught:
        shell.run_cell_magic("sql", line, query)
    assert "\n" not in str(caught.value) and "x" not in shell.user_ns


@pytest.fixture(scope="module")
def example_pages(tmp_path_factory):
    folder, notebook = tmp_path_factory.mktemp("notebook"), nbformat.read(EXAMPLE, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        patch.setenv("JUPYTER_DATA_DIR", str(folder))  # So that no kernel of the user's stands in for this Python.
        NotebookClient(notebook, timeout=180, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output for output in outputs if output.output_type != "execute_result"] == []
    return [output.data["text/html"] for output in outputs if "text/html" in output.data]


def test_the_example_notebook_runs(example_pages):
    assert len(example_pages) == 6
    assert all("<td" in page and 'class="lz-error"' not in page for page in example_pages)


@pytest.fixture(scope="module")
def browser():
    with chromium(1100, 900) as browser:
        yield browser


# The lowest contrast of any text, and of any bar, with what is painted beneath it, as WCAG measures it.
CONTRAST = """
const parse = colour => [...colour.match(/[\\d.]+/g).map(Number), 1].slice(0, 4);
const over = (top, under, opacity) => under.map((part, at) => part + (top[at] - part) * top[3] * opacity);
const light = colour => colour.map(part => part / 255)
    .map(part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
    .reduce((sum, part, at) => sum + part * [0.2126, 0.7152, 0.0722][at], 0.05);
function contrast(element, property) {
    const styles = [];
    for (let each = element; each; each = each.parentElement) styles.unshift(getComputedStyle(each));
    let ground = [255, 255, 255], opacity = 1;
    for (const style of styles) ground = over(parse(style.backgroundColor), ground, opacity *= style.opacity);
    const ratio = light(over(parse(styles.at(-1)[property]), ground, opacity)) / light(ground);
    return Math.max(ratio, 1 / ratio);
}
const hasText = element => [...element.childNodes].some(node => node.nodeType == 3 && node.data.trim());
const lowest = (elements, property) => Math.min(...elements.map(element => contrast(element, property)));
return [
    lowest([...document.querySelectorAll(".lazyset :not(style, title)")].filter(hasText), "color"),
    lowest([...document.querySelectorAll("rect:not([opacity])")], "fill"),
];
"""
MEDIA = """
const loaded = audio => new Promise(done => audio.readyState || audio.error ? done() : audio.onloadedmetadata = done);
const sounds = [...document.querySelectorAll("audio")];
return Promise.all(sounds.map(loaded))
    .then(() => [[...document.images].map(image => image.naturalWidth), sounds.map(audio => audio.duration)]);
"""


@pytest.mark.parametrize(
    ("text", "ground"),
    [("#212121", "#fff"), ("#3b3b3b", "#fff"), ("#fff", "#111"), ("#ccc", "#1f1f1f"), ("#d5d5d5", "#383838")],
    ids=["light", "soft light", "dark", "soft dark", "grey"],
)
def test_the_pages_work_in_a_browser(browser, example_pages, tmp_path, monkeypatch, text, ground):
    monkeypatch.setattr("lazyset.display.media._PAGE_SECONDS", 600)  # A busy machine would leave media out.
    monkeypatch.setattr("lazyset.display.preview._SECONDS_FOR_A_FEW", 600)
    views = with_markup(), one(None, Value("string")), one([b"broken"], List(Image())), one(tone(75, 44_100), Audio())
    pages = "".join([*example_pages, *(view._repr_html_() for view in views)])
    path = tmp_path / "page.html"
    path.write_text(
        f'<!doctype html><meta charset="utf-8"><body style="color:{text};background:{ground}">{pages}', "utf-8"
    )
    browser.get(path.as_uri())
    widths, durations = browser.execute_script(MEDIA)
    assert len(widths) >= 10 and all(widths)
    assert len(durations) >= 10 and all(0.9 < seconds < 10.5 for seconds in durations) and durations[-1] > 9.5
    assert browser.execute_script("return document.querySelectorAll('#injected, script').length") == 0
    assert browser.execute_script("return document.body.innerText").count(MARKUP) >= 6
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    of_text, of_bars = browser.execute_script(CONTRAST)
    assert of_text >= 4.5 and of_bars >= 3
