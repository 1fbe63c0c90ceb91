"""Images of more than 8 bits."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import fit, read, run_exported

PIXELS = np.random.default_rng(0).integers(256, size=(6, 16, 16))


def save_all(arrays, ending="tif"):
    for index, pixels in enumerate(arrays):
        path = Path("scans", "ab"[index // 3], f"{index}.{ending}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if pixels.ndim == 3:
            path.write_bytes(colour_png(pixels))
        else:
            Image.fromarray(pixels).save(path)
    return "scans"


def colour_png(pixels):
    """Pillow cannot write 16-bit colour."""

    def chunk(name, content):
        body = name + content
        return struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        *[("uint16", 1, 0), ("uint16", 4, 0), ("uint16", 16, 0), ("uint16", 257, 0)],
        *[
            ("uint16", 1, 30_000),
            ("int32", 8, -1024),
            ("int32", 10**6, 0),
            ("float32", 1e-5, -0.001),
        ],
    ],
)
def test_any_depth_is_stretched_over_the_training_range(dtype, scale, offset):
    _, data = read(save_all((PIXELS * scale + offset).astype(dtype)), None)
    np.testing.assert_array_equal(data.x[..., 0], PIXELS)


def test_sixteen_bit_colour():
    colours = np.stack([PIXELS, PIXELS[::-1], 255 - PIXELS], axis=-1)
    np.testing.assert_array_equal(read(save_all(3 * colours, "png"), None)[1].x, colours)


def test_a_hot_pixel_does_not_darken_the_rest():
    pixels = PIXELS.astype("uint16")
    pixels[:, 0, 0] = 65_535
    assert read(save_all(pixels), None)[1].x.std() > 15


def test_files_arrays_and_the_export_agree():
    pixels = (PIXELS * 8 - 1024).astype("int32")
    model = fit(save_all(pixels), model=["flatten", "dense"])
    expected = model.predict_proba("scans")
    np.testing.assert_allclose(model.predict_proba(pixels), expected)
    exported = run_exported(model, {"x": pixels[..., None].astype("float32")})
    np.testing.assert_allclose(exported, expected, rtol=1e-3)


@pytest.mark.parametrize("code", [-9999, 65_535])
def test_a_patch_without_data_does_not_flatten_the_rest(code):
    pixels = (PIXELS / 255).astype("float32")
    pixels[::2, :3] = code
    assert read(save_all(pixels), None)[1].x[:, 3:].std() > 50
