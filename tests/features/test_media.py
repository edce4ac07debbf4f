import io
import json
import pickle

import av
import numpy as np
import PIL.Image
import pyarrow.parquet as pq
import pytest
import soundfile
from helpers import column, load, png_bytes, zip_bytes

import lazyset
from lazyset import Audio, ClassLabel, Dataset, Image, List, Video
from lazyset.errors import DataFilesNotFoundError, DataWarning, MediaError, OutsideFolderError


def pictures(*contents):
    return Dataset.from_dict({"image": list(contents), "n": range(len(contents))}).cast_column("image", Image())


def test_images_from_every_source_agree_with_datasets(same, write, tmp_path):
    path = write("a.png", png_bytes(4))

    def program(lib):
        values = [path, png_bytes(5), {"path": path}, PIL.Image.new("L", (2, 2), 7), np.ones((2, 3, 3), np.uint8), None]
        ds = lib.Dataset.from_dict({"image": values}, lib.Features({"image": lib.Image(mode="RGB")}))
        ds.to_parquet(tmp_path / f"{lib.__name__}.parquet")
        back = load("parquet", str(tmp_path / "lazyset.parquet"), lib=lib)
        return back.features, [row["image"] for row in back.with_format("numpy")], ds.to_dict()["image"][:3]

    same(program)


def test_images_are_inferred_at_any_depth():
    image = PIL.Image.new("RGB", (2, 2))
    ds = Dataset.from_list(
        [
            {"one": None, "many": [], "chat": [{"text": "x", "image": None}]},
            {"one": image, "many": [image], "chat": [{"text": "y", "image": image}]},
        ]
    )
    assert ds.features == {
        "one": Image(),
        "many": List(Image()),
        "chat": List({"text": lazyset.Value("string"), "image": Image()}),
    }
    assert ds[1]["chat"][0]["image"].size == (2, 2)


def test_media_decode_only_when_their_field_is_read(streaming):
    def is_readable(row):
        try:
            return bool(row["image"])
        except PIL.UnidentifiedImageError:
            return False

    ds = pictures(png_bytes(), b"corrupt", png_bytes())
    ds = ds.to_iterable_dataset() if streaming else ds
    assert column(ds.map(lambda row: {"m": row["n"]}).rename_column("m", "k").filter("k > 0"), "k") == [1, 2]
    assert column(ds.filter(is_readable), "n") == [0, 2]
    with pytest.raises(MediaError, match="decode=False"):
        column(ds, "image")


def test_a_row_with_media_is_a_dict_in_every_way():
    def row():
        return pictures(png_bytes())[0]

    views = [dict(row()), {**row()}, row() | {}, row().copy(), dict(row().items()), pickle.loads(pickle.dumps(row()))]
    assert all(isinstance(view["image"], PIL.Image.Image) for view in views)
    assert isinstance(row().pop("image"), PIL.Image.Image)
    assert row() == row()


def test_a_map_keeps_the_bytes_of_images_that_it_leaves_alone():
    def shrink_the_second(row):
        if row["n"]:
            row["image"].thumbnail((1, 1))
        return {**row, "width": row["image"].width}

    original = png_bytes(6) + b"trailer"
    ds = pictures(original, original).map(shrink_the_second)
    assert ds.to_dict()["image"][0]["bytes"] == original
    assert [image.width for image in ds["image"]] == ds["width"] == [6, 1]


def test_audio_is_resampled_without_aliasing():
    seconds = np.arange(48_000) / 48_000
    stereo = np.stack([np.sin(2 * np.pi * 440 * seconds), np.sin(2 * np.pi * 20_000 * seconds)]) / 2
    ds = Dataset.from_dict({"a": [{"array": stereo, "sampling_rate": 48_000}]}).cast_column("a", Audio(16_000))
    sound = ds[0]["a"]
    spectrum = np.abs(np.fft.rfft(sound["array"]))
    assert (sound["sampling_rate"], sound["array"].shape, spectrum.argmax()) == (16_000, (16_000,), 440)
    assert spectrum[4000] < spectrum[440] / 1000
    assert tuple(sound.get_all_samples().data.shape) == (2, 16_000)
    assert ds.map(lambda row: {"copy": row["a"]}).features["copy"] == Audio()


def encoded(format, codec, frames, **settings):
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=format) as container:
        stream = container.add_stream(codec, **settings)
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))
    return buffer.getvalue()


def test_video_frames_by_number(write, tmp_path, streaming):
    frames = [av.VideoFrame.from_ndarray(np.full((16, 32, 3), 8 * n, np.uint8)) for n in range(30)]
    write("clips/a.mp4", encoded("mp4", "mpeg4", frames, rate=10, width=32, height=16))
    ds = lazyset.load_dataset(str(tmp_path / "clips"), split="train", streaming=streaming)
    clip = next(iter(ds))["video"]
    assert (ds.features, len(clip), tuple(clip[0].shape), clip.metadata.average_fps) == (
        {"video": Video()},
        30,
        (3, 16, 32),
        10,
    )
    assert [round(float(np.asarray(frame).mean()) / 8) for frame in clip.get_frames_at([29, 3, 17, 3]).data] == [
        29,
        3,
        17,
        3,
    ]


def test_audio_folders_in_any_codec(write, tmp_path):
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
    frame.sample_rate = 8000
    write("sounds/hum/a.m4a", encoded("mp4", "aac", [frame], rate=8000))
    soundfile.write(write("sounds/tick/b.FLAC", b""), np.zeros(80), 8000, format="FLAC")
    ds = lazyset.load_dataset("audiofolder", data_dir=str(tmp_path / "sounds"), split="train")
    assert [(row["label"], row["audio"]["sampling_rate"]) for row in ds] == [(0, 8000), (1, 8000)]


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["train/cat/1.png", "train/dog/2.png", "test/cat/3.png"], {}),
        (["1.png", "2.png"], {}),
        (["cat/1.png", "dog/2.png"], {"drop_labels": True}),
    ],
)
def test_image_folders_agree_with_datasets(same, write, tmp_path, streaming, names, options):
    for name in names:
        write(f"photos/{name}", png_bytes())

    def program(lib):
        splits = lib.load_dataset("imagefolder", data_dir=str(tmp_path / "photos"), streaming=streaming, **options)
        return {
            name: [ds.features, list(ds.cast_column("image", lib.Image(decode=False)))] for name, ds in splits.items()
        }

    same(program)


def test_an_image_folder_in_a_zip(write):
    path = write("a.zip", zip_bytes({"cat/1.png": png_bytes(1), "dog/test_2.png": png_bytes(2)}))
    ds = load("imagefolder", path)
    assert (ds.features["label"], [image.width for image in ds["image"]]) == (ClassLabel(names=["cat", "dog"]), [1, 2])


def test_metadata_gives_the_columns(write, jsonl, tmp_path):
    for name in ("train/a.png", "test/b.png", "test/unlisted.png"):
        write(f"photos/{name}", png_bytes(len(name)))
    write("photos/metadata.csv", "file_name,mask_file_name,n\ntrain/a.png,train/a.png,1\ntest/b.png,,2\n")
    with pytest.warns(DataWarning, match="unlisted.png"):
        splits = lazyset.load_dataset(str(tmp_path / "photos"))
    assert [(row["image"].width, bool(row["mask"]), row["n"]) for ds in splits.values() for row in ds] == [
        (11, True, 1),
        (10, False, 2),
    ]


@pytest.mark.parametrize(
    ("name", "error"),
    [("../secret.png", OutsideFolderError), ("/secret.png", OutsideFolderError),
     ("file://secret.png", OutsideFolderError), ("gone.png", DataFilesNotFoundError)],
)  # fmt: skip
def test_metadata_cannot_point_elsewhere(write, tmp_path, name, error):
    write("secret.png", write("photos/a.png", png_bytes()))
    write("photos/metadata.jsonl", json.dumps({"file_name": name}))
    with pytest.raises(error, match=r"metadata\.jsonl"):
        lazyset.load_dataset(str(tmp_path / "photos"))


def test_a_file_cannot_make_lazyset_fetch_a_url_or_a_local_path(web, write, tmp_path):
    pq.write_table(
        pictures(web.put("a.png", png_bytes(4)), write("b.png", png_bytes(5))).data.table, tmp_path / "links.parquet"
    )
    local = load("parquet", str(tmp_path / "links.parquet"))
    remote = load("parquet", web.put("links.parquet", (tmp_path / "links.parquet").read_bytes()))
    for row in (local[0], remote[1]):
        with pytest.raises(MediaError, match="cast_column"):
            row["image"]
    assert not any("a.png" in path for _, path, _ in web.requests)
    assert [image.width for image in remote.cast_column("image", Image())["image"]] == [4, 5]


def test_metadata_keeps_its_text(write, tmp_path, streaming):
    for folder, cells in (("train/a", "12,None,1"), ("train/b", "x,1.50,2"), ("test", "1.50,2,0.5")):
        write(f"photos/{folder}/1.png", png_bytes())
        write(f"photos/{folder}/metadata.csv", f"file_name,t,u,n\n1.png,{cells}\n")

    def read(**options):
        splits = lazyset.load_dataset(str(tmp_path / "photos"), streaming=streaming, **options)
        assert splits["train"].features == splits["test"].features
        return [row for ds in splits.values() for row in ds]

    assert column(read(), "t") == ["12", "x", "1.50"]
    assert column(read(features={"image": Image(), "u": lazyset.Value("string")}), "u") == ["None", "1.50", "2"]
    with pytest.raises(lazyset.SchemaError, match=r"metadata.csv.*'U'.*\['image', 't', 'u', 'n'\]"):
        read(features={"image": Image(), "U": lazyset.Value("string")})


def test_metadata_names_files_at_any_depth(write, jsonl, tmp_path, streaming):
    write("photos/1.png", png_bytes(5))
    row = {"o": {"file_name": "1.png", "k": 1}, "l": [{"x_file_name": "1.png"}], "p": {"file_names": ["1.png"]}}
    jsonl("photos/metadata.jsonl", [row, dict.fromkeys(row)])
    found, empty = lazyset.load_dataset(str(tmp_path / "photos"), split="train", streaming=streaming)
    assert [image.width for image in (found["o"]["image"], found["l"][0]["x"], *found["p"]["images"])] == [5, 5, 5]
    assert (found["o"]["k"], dict(empty)) == (1, dict.fromkeys(row))
