"""The format in which `Image` stores decoded images."""

import numpy as np
import PIL.Image
import pytest

from lazyset import Dataset, Features, Image, List, load_dataset, load_from_disk
from lazyset.errors import MediaError

PIXELS = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)


def pictures(feature, value=PIXELS):
    return Dataset.from_dict({"image": [value] * 2}, features=Features(image=feature))


def formats(rows):
    return {row["image"].format for row in rows}


def shrink(row):
    return {"image": row["image"].resize((4, 4))}


@pytest.mark.parametrize(("name", "format"), [(None, "PNG"), ("JPEG", "JPEG"), ("jpg", "JPEG"), ("webp", "WEBP")])
def test_arrays_images_and_results_of_a_map_take_the_format(streaming, tmp_path, name, format):
    assert formats(pictures(Image(format=name))) == {format}
    ds = pictures(Image(), PIL.Image.fromarray(PIXELS)).cast_column("image", Image(format=name))
    assert formats(ds) == {"PNG"}
    mapped = (ds.to_iterable_dataset() if streaming else ds).map(shrink)
    mapped.to_parquet(path := tmp_path / "rows.parquet")
    assert formats(written := load_dataset(str(path), split="train")) == {format}
    assert written.features == {"image": Image(format=name)}


def test_batches_lists_and_declared_outputs():
    ds = pictures(Image(format="JPEG"))
    assert formats(ds.map(lambda batch: {"image": [x.rotate(9) for x in batch["image"]]}, batched=True)) == {"JPEG"}
    assert formats(pictures(Image()).map(shrink, features=ds.features)) == {"JPEG"}
    assert pictures(List(Image(format="JPEG")), [PIXELS])[0]["image"][0].format == "JPEG"


def test_both_libraries_open_what_is_written(hf, tmp_path):
    ds = pictures(Image(format="JPEG"))
    ds.save_to_disk(saved := str(tmp_path / "saved"))
    ds.to_parquet(path := str(tmp_path / "rows.parquet"))
    assert load_from_disk(saved).features == ds.features
    for theirs in (hf.load_from_disk(saved), hf.Dataset.from_parquet(path, cache_dir=str(tmp_path)), ds.to_hf()):
        assert formats(theirs) == {"JPEG"}


def test_what_the_format_cannot_hold_is_an_error():
    with pytest.raises(ValueError, match="JPEG"):
        Image(format="JPGE")
    with pytest.raises(MediaError, match="mode='RGB'"):
        list(pictures(Image(format="JPEG")).map(lambda row: {"image": row["image"].convert("RGBA")}))
    assert formats(pictures(Image(mode="RGB", format="JPEG"), PIL.Image.new("RGBA", (2, 2)))) == {"JPEG"}
