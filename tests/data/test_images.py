import io
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image

import nntrain
from nntrain import InputError
from nntrain.data.encoding.augmentation import Augmentation
from nntrain.data.formats.images import decoding
from support import fit, read, write

STACK = [{"type": "conv2d", "filters": 4}, "relu", "max_pool2d", "flatten", "dense"]
UPRIGHT = np.zeros((48, 32), np.uint8)
UPRIGHT[:24, :16], UPRIGHT[24:] = 230, 120


def save(name, image, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(name, **options)


def decoded(name):
    out = np.empty((1, 6, 4, 3), np.uint8)
    decoding.decode_all([Path(name)], out)
    return out[0].astype(int)


def folder(root, classes=("dark", "light"), count=12):
    rng = np.random.default_rng(0)
    for name in classes:
        for n in range(count):
            save(
                f"{root}/{name}/{n}.png",
                rng.integers(100, size=(8, 8), dtype=np.uint8) + 150 * (name == "light"),
            )


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *[("a.JPG", "RGB"), ("a.jpeg", "CMYK"), ("a.jpg", "L"), ("a.Png", "P"), ("a.png", "RGBA")],
        *[("a.png", "LA"), ("a.png", "I;16"), ("a.tif", "I;16"), ("a.tiff", "F"), ("a.bmp", "RGB")],
        *[("a.webp", "RGB"), ("a.HEIC", "RGB")],
    ],
)
def test_every_format_and_mode_gives_the_same_picture(name, mode):
    pillow_heif.register_heif_opener()
    save("plain.png", UPRIGHT)
    large = np.kron(UPRIGHT, np.ones((12, 10), np.uint8))
    save(
        name,
        large.astype(np.uint16) * 257 if mode == "I;16" else Image.fromarray(large).convert(mode),
    )
    assert np.abs(decoded(name) - decoded("plain.png")).max() < 12


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tiff"])
def test_exif_orientation_is_applied(name):
    exif = Image.Exif()
    exif[0x0112] = 6
    save("plain.png", UPRIGHT)
    save(name, np.rot90(UPRIGHT), exif=exif)
    assert np.abs(decoded(name) - decoded("plain.png")).max() < 12


def test_what_is_transparent_becomes_white():
    save("a.png", Image.new("RGBA", (5, 5), (9, 9, 9, 0)))
    assert (decoded("a.png") == 255).all()


def test_other_files_are_passed_over_and_counted(caplog):
    folder("photos")
    for name in ("dark/._0.png", "dark/notes.txt", ".DS_Store", ".cache/0.png"):
        write(f"photos/{name}", "")
    save("photos/loose.png", UPRIGHT)
    save("photos/light/trip/deep.png", UPRIGHT)
    schema, data = read("photos", None)
    assert (schema.target.classes, data.x.shape, data.x.dtype) == (
        ("dark", "light"),
        (25, 8, 8, 1),
        np.uint8,
    )
    assert "passed over 4 hidden or non-image files" in caplog.text
    assert "left out 1 image outside any class folder" in caplog.text


def test_unreadable_and_huge_images_are_named():
    folder("photos")
    Image.new("L", (1, 1)).save(png := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">II", 17_000, 17_000) + png.getvalue()[24:29]
    huge = (
        png.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + png.getvalue()[33:]
    )
    write("photos/dark/huge.png", huge)
    write("photos/light/1.png", Path("photos/light/1.png").read_bytes()[:60])
    write("photos/light/2.png", "<html>")
    with pytest.raises(
        InputError, match=r"(?s)huge.png: is past the limit.*1.png: cannot.*2.png: cannot"
    ):
        read("photos", None)


def test_heic_asks_for_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    monkeypatch.setattr(decoding, "_FORMATS", ["PNG"])
    with pytest.raises(InputError, match=r"a.heic needs the heic extra"):
        decoded(write("a.heic", ""))


def test_a_divided_root_with_classes_matched_by_name(cli):
    folder("photos/Train"), folder("photos/val"), folder("photos/test", ["light"], 5)
    model = fit("photos", training={"epochs": 20}, model=STACK, out="run")
    scores = cli("eval", "run", "--json").json
    assert (scores["rows"], scores["accuracy"]) == (5, 1)
    assert cli("eval", "run", "photos", "--json").json["rows"] == 5
    assert "photos/val" in Path("run/config.yaml").read_text()
    header, *rows = cli("predict", "run", "photos/test").out.splitlines()
    assert header == "file,prediction,probability_dark,probability_light"
    assert [row.split(",")[:2] for row in rows] == [
        [f"photos/test/light/{n}.png", "light"] for n in range(5)
    ]
    assert model.predict("photos/val/dark/3.png").tolist() == ["dark"]


def test_the_default_recipe_validates_on_the_val_folder(cli):
    folder("photos/train"), folder("photos/val", count=7)
    trained = cli("train", "photos", "--set", "training.epochs=2", "--json").json
    assert trained["validation"]["rows"] == 5  # The other nine are copies of training images.


def test_a_class_may_be_called_train(cli):
    folder("photos", ["bus", "train/steam", "train/diesel"], count=3)
    assert '"bus", "train"' in cli("init", "photos", "--set", "data.validation=0").err


def test_augmentation_flips_shifts_and_cuts():
    image = np.arange(1, 61, dtype=np.float32).reshape(5, 6, 2)

    def outcomes(**options):
        batch = np.tile(image, (400, 1, 1, 1))
        Augmentation(**options).apply(batch, image.shape, np.random.default_rng(0))
        return {one.tobytes() for one in batch}

    assert outcomes(flip=True) == {image.tobytes(), image[:, ::-1].tobytes()}
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge")
    assert outcomes(shift=1) == {
        padded[i : i + 5, j : j + 6].tobytes() for i in range(3) for j in range(3)
    }
    assert {int((np.frombuffer(one, np.float32) == 0).sum()) for one in outcomes(cutout=3)} == {
        8,
        12,
        18,
    }


@pytest.mark.parametrize("handed", [True, False])
def test_the_default_flips_only_where_a_mirror_keeps_the_meaning(handed):
    rng = np.random.default_rng(0)
    x, y = rng.integers(120, size=(400, 8, 8), dtype=np.uint8), np.arange(400) % 2
    x[y == 1, :4] += 100
    nntrain.train((x.mT if handed else x, y), settings={"training.epochs": 1}, out="run")
    assert f"flip: {str(not handed).lower()}" in Path("run/config.yaml").read_text()


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train_set", "test_set"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train/train", "test/test"),
        ("archive/TrainImages", "archive/TestImages"),
        ("training-data", "test"),
        ("train", "seg_test"),
    ],
)
def test_split_folders_never_become_classes(cli, train, test):
    folder(f"root/{train}")
    folder(f"root/{test}", count=3)
    assert fit("root", model=STACK, out="run").classes == ["dark", "light"]
    scores = [cli("eval", "run", *data, "--json").json for data in ((), ("root",))]
    assert [score["rows"] for score in scores] == [6, 6]


def test_two_training_folders_are_refused():
    for name in ("train_a", "train_b", "test"):
        folder(f"root/{name}", count=2)
    with pytest.raises(InputError, match=r'"train_a".*"train_b", for one purpose'):
        fit("root", model=STACK)


def test_classes_whose_names_hold_such_words_stay_classes():
    names = ["freight_train", "test_tube", "toy_test", "toy_train"]
    folder("root", names)
    assert fit("root", model=STACK).classes == names


def test_a_test_folder_of_one_class_keeps_its_name(cli):
    folder("root")
    fit("root", model=STACK, out="run")
    folder("test/dark", ["june", "july"], count=2)
    assert cli("eval", "run", "test", "--json").json["rows"] == 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "MPO"])
def test_an_image_on_its_side_is_sized_upright(kind, caplog):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.fromarray(np.rot90(UPRIGHT))
    frames = {"save_all": True, "append_images": [image]} if kind == "MPO" else {}
    save("turned.jpg", image, format=kind, exif=exif, **frames)
    assert decoding.survey([Path("turned.jpg")])[0].tolist() == [list(UPRIGHT.shape)]
    decoded("turned.jpg")
    assert "first page" not in caplog.text


def test_later_pages_are_counted(caplog):
    save("pages.tif", UPRIGHT, save_all=True, append_images=[Image.fromarray(255 - UPRIGHT)])
    save("first.tif", UPRIGHT)
    np.testing.assert_array_equal(decoded("pages.tif"), decoded("first.tif"))
    assert "Only the first page or frame is read of 1 image, such as pages.tif" in caplog.text


def test_a_folder_beside_the_parts_is_named(cli):
    folder("photos/train"), folder("photos/test"), folder("photos/more")
    assert (
        '"more" beside it will not be used'
        in cli("init", "photos", "--set", "data.validation=0").err
    )
