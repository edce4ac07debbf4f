"""The explorer's kernel side, asked as a browser asks it."""

import datetime
import decimal
import json
import sys
import threading

import numpy as np
import pyarrow as pa
import pytest
from helpers import load, png_bytes, run_script

from lazyset import Audio, ClassLabel, Dataset, DatasetDict, Features, Image, Json, List, Value
from lazyset.physical.results import is_pending

ODD = ["it's", 'say "hi"', "'); drop table self; --", "100%_\\", "a\0b", "İstanbul", "$1 ? {x}", "", " ", "a\nb"]
TALK = [{"role": "user", "content": "Time?"}, {"role": "assistant", "content": "Noon."}]


class Browser:
    def __init__(self, explorer, waits=True):
        self.seen, self.parts, self.explorer = 0, {}, explorer
        (self.do if waits else self.ask)("start")

    def ask(self, action, **request):
        answer = self.explorer._session.answer({"action": action, "seen": self.seen, **request})
        self.answer = json.loads(json.dumps(answer, allow_nan=False))
        self.parts |= self.answer["parts"]
        self.seen = answer["clock"]

    def do(self, action, **request):
        """Waits until all the work is done, and returns the error, if there is one."""
        self.ask(action, **request)
        while self.answer["work"]:
            self.ask("poll")
        return self.answer["error"]

    def bars(self, column):
        chart = self.parts["charts"]["columns"][column]
        return chart["bars"] + chart["apart"]

    def pick(self, column, label, **options):
        [number] = [bar["bar"] for bar in self.bars(column) if bar["label"] == label]
        assert not self.do("pick", column=column, bar=number, **options)

    def cells(self, column=0):
        return [row[column]["text"] for row in self.parts["page"]["rows"]]


@pytest.fixture
def pets():
    rows = {"id": range(100), "kind": [0, 1, 1, 1] * 25, "note": [f"Note {n}" for n in range(100)]}
    return Dataset.from_dict(rows).cast_column("kind", ClassLabel(names=["cat", "dog"]))


def test_pages(pets):
    browser = Browser(pets.explore(page_size=30))
    assert browser.cells(1)[:2] == ["cat", "dog"] and browser.parts["page"]["hasNext"]
    for offset, first in ((30, 30), (95, 95), (10**30, 90), (-5, 0)):
        browser.do("go", offset=offset)
        assert browser.cells() == [str(n) for n in range(first, min(first + 30, 100))]
    assert "charts" not in browser.answer["parts"]


def test_the_code_gives_the_dataset_after_any_actions(pets):
    pets = pets.with_format("numpy")
    browser, random = Browser(explorer := pets.explore()), np.random.default_rng(0)
    assert explorer.dataset is pets and explorer.code == "pets"
    for _ in range(40):
        column = str(random.choice(["id", "kind", "note"]))
        bar = random.choice(browser.bars(column))["bar"]
        action, request = [
            ("pick", {"column": column, "bar": bar}),
            ("pick", {"column": column, "bar": bar, "add": True}),
            ("unpick", {"column": column}),
            ("sort", {"column": column}),
            ("search", {"text": str(random.choice(["", "note 1", "CAT"]))}),
            ("where", {"text": str(random.choice(["", "id > avg(id) over () or id < 9", "id % 3 = 0 -- note"]))}),
            ("clear", {}),
        ][random.integers(7)]
        assert not browser.do(action, **request)
        ids = explorer.dataset.to_dict()["id"]
        assert eval(explorer.code, {"pets": pets}).to_dict() == explorer.dataset.to_dict()
        assert browser.cells() == list(map(str, ids[:20])) and explorer.dataset.format["type"] == "numpy"
        assert browser.parts["charts"]["count"] == len(ids) == sum(bar["count"] for bar in browser.bars("id"))


def test_clicks_replace_add_and_take_back(pets):
    browser = Browser(explorer := pets.explore(name="animals"))
    browser.pick("id", "0 to 4")
    browser.pick("id", "5 to 9")
    browser.pick("id", "95 to 99", add=True)
    browser.pick("kind", "cat")
    assert explorer.dataset["id"] == [8, 96] and [each["text"] for each in browser.parts["page"]["picks"]] == [
        "id: 5 to 9, 95 to 99",
        "kind: cat",
    ]
    browser.do("unpick", column="id")
    assert explorer.code == """animals.filter("kind = 'cat'")"""
    browser.pick("kind", "cat")
    codes = [browser.do("sort", column="id") or explorer.code for _ in range(3)]
    assert codes == ["animals.sort('id')", "animals.sort('id', reverse=True)", "animals"]


MOMENT = datetime.datetime(2024, 2, 28, 23, 59, 59)
COLUMNS = {
    "tenths": pa.array([n / 10 for n in range(-3, 8)] + [float("nan"), float("-inf")]),
    "float32": pa.array([0.1, 0.3, 0.7], pa.float32()),
    "float16": pa.array(np.array([0.1, 0.7], np.float16)),
    "tiny": pa.array([1e-300, 3e-300]),
    "huge": pa.array([-1e300, 1e300]),
    "close": pa.array([1e15, 1e15 + 0.25]),
    "constant": pa.array([2.5, 2.5]),
    "int8": pa.array([-128, 127], pa.int8()),
    "int64": pa.array([-(2**63), 2**63 - 1]),
    "uint64": pa.array([2**64 - 2, 2**64 - 1], pa.uint64()),
    "decimal": pa.array([decimal.Decimal("0.01"), decimal.Decimal("9.99")]),
    "days": pa.array([MOMENT.date(), datetime.date(2024, 3, 2)]),
    "years": pa.array([datetime.date(1066, 1, 1), MOMENT.date()]),
    "seconds": pa.array([MOMENT, MOMENT + datetime.timedelta(seconds=1.5)], pa.timestamp("ns")),
    "zoned": pa.array([MOMENT, MOMENT + datetime.timedelta(days=400)], pa.timestamp("us", "Asia/Tokyo")),
    "flag": pa.array([True, False]),
    "select": pa.array(ODD[:4]),
    'odd "name"': pa.array(ODD[4:8]),
    "long": pa.array(["é" * 81, "", "x" * 96]),
    "bytes": pa.array([b"", b"\xff\0"]),
    "lists": pa.array([[], [1, None]]),
    "nothing": pa.array([], pa.float64()),
    "no text": pa.array([], pa.string()),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_click_selects_exactly_the_rows_of_its_bar(name):
    values = pa.concat_arrays([COLUMNS[name], pa.nulls(1, COLUMNS[name].type)])
    browser = Browser(explorer := Dataset(pa.table({name: values})).explore())
    assert not browser.answer["error"] and not browser.parts["charts"]["failures"]
    bars = [bar for bar in browser.bars(name) if bar["total"]]
    assert sum(bar["total"] for bar in bars) == len(values)
    for bar in bars:
        assert not browser.do("pick", column=name, bar=bar["bar"])
        assert len(explorer.dataset) == browser.parts["charts"]["count"] == bar["total"]


def test_top_values_are_those_of_the_selection():
    browser = Browser(Dataset.from_dict({"town": [f"t{n % 300:03}" for n in range(900)]}).explore())
    assert (len(browser.bars("town")), browser.parts["charts"]["columns"]["town"]["others"]) == (4, 888)
    browser.do("search", text="t123")
    assert (browser.bars("town")[0]["label"], browser.bars("town")[0]["count"]) == ("t123", 3)


@pytest.mark.parametrize("text", [text for text in ODD if text.strip()])
def test_a_search_is_for_the_text_itself(text):
    browser = Browser(explorer := (ds := Dataset.from_dict({"order": ODD})).explore())
    assert not browser.do("search", text=text)
    assert explorer.dataset["order"] == eval(explorer.code, {"ds": ds})["order"] == [text]


def test_a_search_goes_into_lists_fields_labels_and_json():
    features = Features(talk=List({"role": Value("string")}), tags=List(ClassLabel(names=["O", "Fox"])), json=Json())
    empty = {"talk": [{"role": "user"}], "tags": [0], "json": None}
    rows = [empty, empty | {"talk": [{"role": "a FOX"}]}, empty | {"tags": [0, 1]}, empty | {"json": {"a": ["fox"]}}]
    browser = Browser(explorer := Dataset.from_list(rows, features).explore())
    assert not browser.do("search", text="fox") and explorer.dataset.to_list() == rows[1:]
    assert not browser.do("search", text="role") and not browser.cells()
    assert "Use the SQL filter" in Browser(Dataset.from_dict({"n": [1]}).explore()).do("search", text="1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nope > 1", "nope"),
        ("id", "true-or-false"),
        ("note::int > 0", "convert"),
        ("true) or (true", "syntax"),
        ("random() < 0.5", "filter() first"),
    ],
)
def test_a_bad_filter_is_explained_and_changes_nothing(pets, text, message):
    browser = Browser(explorer := pets.explore())
    browser.do("where", text="id < 3")
    assert message in browser.do("where", text=text)
    assert not browser.do("sort", column="id")
    assert explorer.code == "pets.filter('id < 3').sort('id')"


def test_columns_that_sql_cannot_take_are_still_shown(parquet):
    far = pa.array([4_000_000], pa.date32())
    browser = Browser(load("parquet", parquet({"a": ["x"], "A": ["y"], "far": far, "b": ["z"]})).explore())
    assert browser.cells(1) == ["y"] and list(browser.parts["charts"]["columns"]) == ["b"]
    assert list(browser.parts["charts"]["failures"]) == ["far"]
    wide = Browser(Dataset.from_dict({f"c{n}": [None] for n in range(60)}).explore())
    wide.do("open", row=0)
    assert (wide.parts["page"]["hiddenColumns"], len(wide.parts["row"]["fields"])) == (10, 60)
    for empty in (Dataset.from_dict({}), Dataset.from_dict({"n": [1]}).take(0)):
        assert Browser(empty.explore()).parts["charts"]["count"] == 0


@pytest.mark.parametrize("feature", [None, List(Json()), Json()])
def test_chats_are_turns(feature):
    talk = [*TALK, {"role": "assistant", "content": None, "calls": ["clock"]}]
    talk = talk if feature else [{"calls": None} | turn for turn in talk]
    browser = Browser(Dataset.from_dict({"talk": [talk]}, feature and Features(talk=feature)).explore())
    assert browser.parts["page"]["rows"][0][0]["more"] == "1 more turn"
    browser.do("open", row=0)
    turns = browser.parts["row"]["fields"][0][1]["turns"]
    assert [(turn["role"], turn["text"]) for turn in turns[:2]] == [("user", "Time?"), ("assistant", "Noon.")]
    assert json.loads(turns[2]["extra"]) == {"calls": ["clock"]}


def test_an_opened_row_is_whole_and_media_are_embedded():
    text, sound = "line\n" * 5000, {"array": np.zeros(8000), "sampling_rate": 8000}
    row = {"text": text, "image": png_bytes(), "nested": {"sounds": [sound]}, "broken": b"?"}
    features = Features(text=Value("string"), image=Image(), nested={"sounds": List(Audio())}, broken=Image())
    browser = Browser(Dataset.from_list([row], features).explore())
    assert len(browser.cells()[0]) < 300
    browser.do("open", row=0)
    fields = dict(browser.parts["row"]["fields"])
    assert fields["text"]["text"] == text and fields["broken"]["kind"] == "placeholder"
    assert fields["image"]["source"].startswith("data:image/")
    assert fields["nested"]["fields"][0][1]["items"][0]["source"].startswith("data:audio/")


def test_cancelling_stops_the_work_and_resuming_finishes_it():
    began, release = threading.Event(), threading.Event()

    def slow(row):
        if row["id"] == 30_000:
            began.set()
            release.wait()
        return {"twice": 2 * row["id"]}

    ds = Dataset.from_dict({"id": range(80_000)}).map(slow, lazy="always")
    browser = Browser(ds.explore(), waits=False)
    assert began.wait(120)
    browser.ask("poll")
    assert browser.cells(1)[:2] == ["0", "2"] and 0 < browser.answer["work"]["fraction"] < 1
    browser.ask("where", text="id > 5")
    browser.ask("cancel")
    assert browser.answer["isCancelled"] and not browser.answer["work"]
    release.set()
    for job in browser.explorer._session._jobs.values():
        job._thread.join()
    assert is_pending(ds._plan) and browser.explorer.dataset is ds
    assert not browser.do("resume") and browser.bars("twice")[0]["count"]
    assert ds["twice"][-1] == 159_998


@pytest.mark.parametrize(
    "step",
    [
        lambda ds: ds.shuffle(seed=0),
        lambda ds: ds.filter("id % 3 = 0").sort("text"),
        lambda ds: ds.sql("from self using sample 5000"),
        lambda ds: ds.filter(lambda row: row["id"] % 2).map(lambda row: {"text": row["text"] * 2}),
        lambda ds: ds.with_transform(lambda batch: 1 / 0),
    ],
)
def test_any_plan_can_be_explored(numbers, step):
    browser = Browser(explorer := step(numbers).explore())
    browser.pick("id", "1,000 to 1,999")
    assert not browser.do("search", text="7")
    ids = explorer.dataset.to_dict()["id"]
    assert browser.parts["charts"]["count"] == len(ids) > 0 and browser.cells() == list(map(str, ids[:20]))


def test_splits_and_streams(pets):
    parts = DatasetDict({"train": pets, "it's": pets.take(3)})
    browser = Browser(explorer := parts.explore())
    browser.pick("kind", "cat")
    browser.do("split", name="it's")
    assert explorer.dataset is eval(explorer.code) is parts["it's"] and browser.parts["charts"]["count"] == 3
    endless = pets.to_iterable_dataset().repeat(None)
    Browser(explorer := endless.explore(150)).pick("id", "0 to 4")
    assert explorer.dataset["id"] == eval(explorer.code)["id"] == [*range(5)] * 2


def test_without_a_browser_nothing_runs_and_the_static_view_shows(pets):
    data, _ = (explorer := pets.explore())._repr_mimebundle_()
    assert (data["text/html"], data["text/plain"]) == (pets._repr_html_(), repr(pets))
    assert not explorer._session._jobs


def test_bad_arguments_and_a_missing_extra(pets, monkeypatch):
    for size in (0, 5000):
        with pytest.raises(ValueError, match="page_size must be at"):
            pets.explore(page_size=size)
    with pytest.raises(ValueError, match="no splits"):
        DatasetDict().explore()
    monkeypatch.setitem(sys.modules, "anywidget", None)
    with pytest.raises(ImportError, match=r"lazyset\[explore\]"):
        pets.explore()


def test_the_extra_is_imported_on_first_use(tmp_path):
    script = "import sys, lazyset; lazyset.Dataset.from_dict({'a': [1]}).show(); print('anywidget' in sys.modules)"
    assert run_script(tmp_path, script).stdout.endswith("False\n")
