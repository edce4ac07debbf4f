import gzip
import io
import pickle
import random
import re
import tarfile
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import column, load, png_bytes, read_in_legs, tar_bytes

from lazyset import ClassLabel, Features, Image, SchemaError, Value, settings
from lazyset.errors import DatasetGenerationError
from lazyset.io import schema_rule
from lazyset.io.formats import webdataset
from lazyset.io.formats.webdataset import samples
from lazyset.io.fs import tar


def test_members_are_united_across_samples_and_shards(write, streaming):
    first = {"a.1.png": png_bytes(1), "a.json": b'{"n": 1}', "b.1.png": png_bytes(2), "b.2.PNG": png_bytes(3)}
    files = [write("0.tar", tar_bytes(first)), write("1.tar.gz", gzip.compress(tar_bytes({"d/c.cls": b"7\n"})))]
    ds = load("webdataset", files, streaming)
    assert ds.column_names == ["__key__", "__url__", "1.png", "json", "2.PNG", "cls"]
    assert ds.features["2.PNG"] == Image()
    found = [(row["__key__"], row["2.PNG"] and row["2.PNG"].width, row["json"], row["cls"]) for row in ds]
    assert found == [("a", None, {"n": 1}, None), ("b", 3, None, None), ("d/c", None, None, 7)]
    assert column(ds, "__url__") == [files[0], files[0], files[1]]


@pytest.mark.parametrize("late", ["cls", "bin"])
def test_a_member_beyond_the_survey_is_an_error(write, monkeypatch, late):
    monkeypatch.setattr(schema_rule, "SURVEY_BYTES", 1000)
    path = write("a.tar", tar_bytes({f"{n}.txt": b"x" for n in range(5000)} | {f"4999.{late}": b"7"}))
    with pytest.raises(SchemaError, match=f"a.tar', row 4999, column '{late}'"):
        list(load("webdataset", path, True))
    assert load("webdataset", path)[-1][late] in (7, b"7")


def test_declared_features_select_and_type(write, streaming):
    path = write("a.tar", tar_bytes({"a.cls": b"1", "a.png": png_bytes(), "a.caption": "é".encode(), "a.txt": b"x"}))
    features = Features(cls=ClassLabel(2), png=Value("binary"), caption=Value("string"), absent=Image())
    assert list(load("webdataset", path, streaming, features=features)) == [
        {"cls": 1, "png": png_bytes(), "caption": "é", "absent": None}
    ]


def test_arrays_decode_and_pickles_never_do(write):
    array, objects = io.BytesIO(), io.BytesIO()
    np.save(array, np.eye(2))
    np.save(objects, np.array([None]))
    members = {"a.npy": array.getvalue(), "a.pickle": pickle.dumps(1), "a.pth": b"x", "a.txt.gz": gzip.compress(b"hi")}
    row = load("webdataset", write("a.tar", tar_bytes(members)))[0]
    assert (row["npy"], row["pickle"], row["pth"], row["txt.gz"]) == ([[1, 0], [0, 1]], pickle.dumps(1), b"x", "hi")
    with pytest.raises(DatasetGenerationError, match=r"a\.npy"):
        load("webdataset", write("b.tar", tar_bytes({"a.npy": objects.getvalue()})))


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_long_names_and_resuming_in_every_tar_format(write, format, pack):
    keys = [f"{'folder/' * 15}é{n}" for n in range(120)]
    members = {
        f"{key}.{suffix}": bytes([n]) * size
        for n, key in enumerate(keys)
        for suffix, size in (("bin", 20_001), ("x", n))
    }
    path = write("a.tar", pack(tar_bytes(members, format)))
    rows = read_in_legs(lambda: load("webdataset", path, True), 25)
    assert [(row["__key__"], row["bin"][-1], len(row["x"])) for row in rows] == [
        (key, n, n) for n, key in enumerate(keys)
    ]
    assert [len(row["x"]) for row in load("webdataset", path, True).select_columns("x")] == list(range(120))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_archives_joined_end_to_end(write, pack):
    archive = tar_bytes({f"{n}.bin": bytes(100_000) for n in range(3)})
    path = write("a.tar", pack(archive * 3))
    rows = read_in_legs(lambda: load("webdataset", path, True), 1)
    assert column(rows, "__key__") == column(load("webdataset", path), "__key__") == list("012" * 3)


WHOLE = tar_bytes({"a.bin": bytes(3000), "b.bin": bytes(3000)}, tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WHOLE[:5000], "cut off"),
        (WHOLE[:3584], "cut off"),
        (WHOLE[:3584] + b"X" + WHOLE[3585:], "after sample 'a': a header is damaged"),
        (b"not a tar" * 100, "not a tar"),
        (tar_bytes([("a.txt", b"1"), ("a.txt", b"2")]), "two members named 'a.txt'"),
        (tar_bytes({"a.json": b"{"}), "member 'a.json'"),
        (tar_bytes({"a.txt": b"a", "b.txt": b"b", "a.cls": b"1", "b.cls": b"2"}), "sample 'a'.*--sort=name"),
        (WHOLE + WHOLE[:100], "cut off"),
    ],
    ids=range(8),
)
def test_damage_is_named(write, streaming, content, message):
    with pytest.raises(DatasetGenerationError, match=f"bad.tar', .*{message}"):
        list(load("webdataset", write("bad.tar", content), streaming))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_sizes_beyond_the_limit_and_beyond_belief(write, monkeypatch, streaming, pack):
    monkeypatch.setattr(settings, "max_record_size", 2000)
    with pytest.raises(DatasetGenerationError, match="max_record_size"):
        list(load("webdataset", write("a.tar", pack(WHOLE)), streaming))
    info = tarfile.TarInfo("a.bin")
    info.size = 2**70
    with pytest.raises(DatasetGenerationError, match="damaged"):
        list(load("webdataset", write("b.tar", pack(info.tobuf(tarfile.GNU_FORMAT))), streaming))


def random_archive(rng):
    """Mostly ordinary members, so that there are long runs of them for the odd ones to interrupt."""
    format = rng.choice([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
    oddness, mtime, buffer = rng.choice([0, 0.02, 0.3]), rng.choice([1, 1.5]), io.BytesIO()
    stems = ["é", "\udcff", "d.d/", "deep/" * 25, "x" * 91, "x" * 91 + "y" * 60 * (format != tarfile.USTAR_FORMAT)]
    with tarfile.open(fileobj=buffer, mode="w", format=format) as archive:
        for n in range(rng.randrange(1, 300)):
            stem = rng.choice(stems) if rng.random() < oddness else ""
            for suffix in rng.sample(["a", "b", "c.d"], rng.randint(1, 3)):
                info, body = tarfile.TarInfo(f"{stem}{n:05}.{suffix}"), rng.randbytes(rng.choice([0, 1, 511, 512, 900]))
                if rng.random() < oddness:
                    body = rng.choice([WHOLE, WHOLE[:512], bytes(2048), rng.randbytes(70_000), None])
                if rng.random() < oddness and body:
                    info.pax_headers = rng.choice([{"size": str(len(body))}, {"comment": "\n9 path=z"}])
                info.type = tarfile.DIRTYPE if body is None else tarfile.REGTYPE
                info.size, info.mtime = len(body or b""), mtime
                archive.addfile(info, io.BytesIO(body or b""))
    return buffer.getvalue()


def files_of(content):
    with tarfile.open(fileobj=io.BytesIO(content), errors="backslashreplace") as archive:
        return [(info, archive.extractfile(info).read()) for info in archive if info.isfile()]


def collect(content, found, seeks):
    archive = tar.Archive(io.BytesIO(content), None, seeks=seeks)
    for members in archive.members():
        buffer, places = archive.contents(members.starts, members.stops)
        bodies = [
            buffer[at : at + size].to_pybytes() for at, size in zip(places, members.stops - members.starts, strict=True)
        ]
        found += zip(members.offsets.tolist(), members.names.to_pylist(), bodies, strict=True)
        archive.release(members.stops[-1])
    return found


@pytest.fixture
def small_batches(monkeypatch):
    for module in (tar.archive, tar.window):
        monkeypatch.setattr(module, "FIRST_BYTES", 40_000)
        monkeypatch.setattr(module, "STREAM_BATCH_BYTES", 100_000)
    monkeypatch.setattr(tar.archive, "_MOST_MEMBERS", 150)
    monkeypatch.setattr(samples, "STREAM_BATCH_BYTES", 30_000)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("seeks", [True, False])
@pytest.mark.parametrize("seed", range(30))
def test_members_are_those_that_tarfile_finds(seed, seeks):
    rng = random.Random(seed)
    files = files_of(content := random_archive(rng))
    expected = [(info.offset, info.name, body) for info, body in files]
    assert collect(content, [], seeks) == expected
    for place in rng.choices(range(len(files)), k=4):
        info, damaged = files[place][0], bytearray(content)
        damaged[
            rng.choice([info.offset, info.offset_data - 512]) + rng.choice([*range(148), 150, *range(156, 512)])
        ] ^= 1
        cut = content[: rng.randrange(info.offset + 1, info.offset_data + info.size)]
        for broken, message in ((bytes(damaged), "damaged"), (cut, "cut off")):
            with pytest.raises(tar.TarError, match=message):
                collect(broken, found := [], seeks)
            assert found == expected[:place]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("seed", range(30, 42))
def test_random_archives_read_whole_in_part_and_in_legs(write, seed, pack):
    content, rows = random_archive(random.Random(seed)), {}
    for info, body in files_of(content):
        key, suffix = re.fullmatch(r"(.*\d)\.(.*)", info.name).groups()
        rows.setdefault(key, {"__key__": key})[suffix] = body
    path = write("a.tar", pack(content))
    stream = load("webdataset", path, True)
    for found in (stream, pickle.loads(pickle.dumps(stream)), read_in_legs(lambda: load("webdataset", path, True), 37)):
        present = [{name: own for name, own in row.items() if own is not None and name != "__url__"} for row in found]
        assert present == list(rows.values())
    assert column(stream.select_columns("b"), "b") == [row.get("b") for row in rows.values()]


@pytest.mark.parametrize("mtime", [1, 1.5])
@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
def test_common_layouts_are_read_in_runs(monkeypatch, format, mtime):
    infos = [tarfile.TarInfo(f"{n}.txt") for n in range(3000)]
    for info in infos:
        info.mtime = mtime
    monkeypatch.setattr(tar.walk, "checked_size", singly := Mock(wraps=tar.walk.checked_size))
    assert len(collect(b"".join(info.tobuf(format) for info in infos) + bytes(1024), [], True)) == 3000
    assert singly.call_count < 20


@pytest.mark.parametrize("before", [0, 100])
def test_a_sparse_file_in_pax_form_is_refused(before):
    infos = [tarfile.TarInfo(f"{n}.bin") for n in range(before + 3)]
    infos[before].pax_headers = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.name": "holes.bin"}
    with pytest.raises(tar.TarError, match=r"'holes\.bin' is a link or a sparse file"):
        collect(b"".join(info.tobuf(tarfile.PAX_FORMAT) for info in infos) + bytes(1024), found := [], True)
    assert len(found) == before


def test_a_long_name_without_its_member_is_damage():
    orphan = tarfile.TarInfo("x" * 200 + ".txt").tobuf(tarfile.GNU_FORMAT)[:-512]
    with pytest.raises(tar.TarError, match="damaged"):
        collect(orphan + bytes(1024) + WHOLE, [], True)


def test_large_content_is_skipped():
    stream = Mock(wraps=io.BytesIO(content := tar_bytes({f"{n}.bin": bytes(300_000) for n in range(100)})))
    assert sum(map(len, tar.Archive(stream, lambda _: False, seeks=True).members())) == 100
    assert sum(call.args[0] for call in stream.read.call_args_list) < len(content) // 10


def test_a_survey_that_cannot_skip_stops_early(write, monkeypatch):
    monkeypatch.setattr(schema_rule, "SURVEY_BYTES", 1 << 20)
    content = gzip.compress(tar_bytes({f"{n}.bin": bytes(100_000) for n in range(60)} | {"59.cls": b"1"}))
    assert "cls" not in load("webdataset", write("a.tar.gz", content), True).column_names


def test_the_survey_counts_members_and_not_their_size(write, monkeypatch):
    monkeypatch.setattr(webdataset, "_SURVEYED_MEMBERS", 100)
    for count, columns in ((90, ["bin", "cls"]), (110, ["bin"])):
        files = [write("0.tar", tar_bytes({f"{n}.bin": bytes(50_000) for n in range(count)}))]
        files.append(write("1.tar", tar_bytes({"a.cls": b"1"})))
        assert load("webdataset", files, True).column_names[2:] == columns


def test_odd_values_after_the_first_batch(write, streaming):
    members = {f"{n}.{suffix}": b"1" for n in range(600) for suffix in ("cls", "txt")}
    path = write("a.tar", tar_bytes(members | {"599.txt": "\ufeffé".encode(), "599.cls": b" -2\n"}))
    last = list(load("webdataset", path, streaming))[-1]
    assert (last["txt"], last["cls"]) == ("é", -2)
    assert load("webdataset", write("b.tar", tar_bytes(members | {"599.cls": b"%d" % 2**63})))[-1]["cls"] == 2**63
    for name in ("598.txt", "598.cls"):
        with pytest.raises(DatasetGenerationError, match=f"member '{name}'"):
            list(load("webdataset", write("c.tar", tar_bytes(members | {name: b"\xff"})), streaming))
