"""A folder of images as a table: the file, its subfolder, and one column for each grey pixel."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from logitlab.errors import UserError
from logitlab.io.raw_table import RawTable, ReadOptions, rows_at_a_time

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm"}


def files_below(folder: Path, suffixes: set[str]) -> Iterator[Path]:
    """In a fixed order. Names that begin with a dot or two underscores are the system's."""
    for place, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        for name in sorted(names):
            if not name.startswith(".") and Path(name).suffix.lower() in suffixes:
                yield Path(place, name)


def pixel_grid(names: list[str] | tuple[str, ...]) -> tuple[int, int] | None:
    """The height and width that the pixel columns' names, or else their number, imply."""
    places = [m for name in names if (m := re.fullmatch(r"pixel_(\d+)_(\d+)", name))]
    if places:
        return max(int(m[1]) for m in places) + 1, max(int(m[2]) for m in places) + 1
    side = round(len(names) ** 0.5)
    return (side, side) if side > 1 and side**2 == len(names) else None


def image_cells(folder: Path, reading: ReadOptions) -> Iterator[RawTable]:
    shape = pixel_grid(reading.wanted)
    if not shape:
        first = _grey(next(files_below(folder, SUFFIXES)))
        first.thumbnail((reading.image_size, reading.image_size))
        shape = first.height, first.width
    names = [f"pixel_{row}_{column}" for row in range(shape[0]) for column in range(shape[1])]
    files, done = files_below(folder, SUFFIXES), 0
    while paths := list(islice(files, rows_at_a_time(len(names)))):
        grey = [np.asarray(_grey(p).resize(shape[::-1], Image.Resampling.BOX)) for p in paths]
        inside = [path.relative_to(folder) for path in paths]
        about = {
            "file": [path.as_posix() for path in inside],
            reading.label: [path.parts[0] if len(path.parts) > 1 else "" for path in inside],
        }
        pixels = pd.DataFrame(np.reshape(grey, (len(paths), -1)), columns=names)
        frame = pd.concat([pd.DataFrame(about), pixels], axis=1)
        yield RawTable(frame.set_axis(frame.index + 1 + done), folder.name, are_images=True)
        done += len(paths)


def _grey(path: Path) -> Image.Image:
    """Upright, on white, in 256 shades."""
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"{path} cannot be read as an image: {error}") from None
    if image.mode.startswith("I"):  # 16 bits, which a conversion would clip
        return Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L")
