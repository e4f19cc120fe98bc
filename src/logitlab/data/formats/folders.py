"""List the files of a data folder in a fixed order, and read a folder of images as a table.

That table has the file, its subfolder, and a column for each grey pixel.
"""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from logitlab.data.formats.raw_table import RawTable, ReadOptions, rows_at_a_time
from logitlab.errors import UserError

SYSTEM_FOLDERS = (".", "__")  # how their names begin, as in .git and __MACOSX

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm"}
WHITE = 255
WHITE_IN_16_BITS = 2**16 - 1
# Floats and 32-bit integers do not say which value is white. It is usually one of these.
USUAL_WHITES = (1, WHITE, WHITE_IN_16_BITS, 2**24 - 1, 2**32 - 1)
# Resampling and filters leave a few pixels brighter than white, which must not change the scale.
MOST_OVERSHOOT = 1.5
SAMPLE_FORMAT_TAG = 339  # of a TIFF
SIGNED_INTEGERS = 2


def files_below(folder: Path, skipped: tuple[str, ...] = SYSTEM_FOLDERS) -> Iterator[Path]:
    """Yield all files but hidden ones and those in folders whose names begin as in `skipped`.

    A link to a folder is followed, unless its files would then be listed twice.
    """
    root = folder.resolve()
    visited = set()
    for place, subfolders, names in os.walk(folder, followlinks=True):
        real_place = Path(place).resolve()
        is_link = place != str(folder) and Path(place).is_symlink()
        if real_place in visited or (is_link and _leads_back(real_place, root, skipped)):
            subfolders.clear()
            continue
        visited.add(real_place)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(skipped))
        for name in sorted(names):
            if not name.startswith("."):
                yield Path(place, name)


def _leads_back(target: Path, root: Path, skipped: tuple[str, ...]) -> bool:
    """Say whether a link leads above the root, or to a folder that is listed by its real name."""
    if target.is_relative_to(root):
        return not any(name.startswith(skipped) for name in target.relative_to(root).parts)
    return root.is_relative_to(target)


def image_files(folder: Path) -> Iterator[Path]:
    """Yield the images in a folder and its subfolders, in a fixed order."""
    return (path for path in files_below(folder) if path.suffix.lower() in IMAGE_SUFFIXES)


def pixel_grid(names: list[str] | tuple[str, ...]) -> tuple[int, int] | None:
    """Return the height and width that the pixel columns' names, or else their number, imply."""
    places = [match for name in names if (match := re.fullmatch(r"pixel_(\d+)_(\d+)", name))]
    if places:
        height = max(int(place[1]) for place in places) + 1
        width = max(int(place[2]) for place in places) + 1
        return height, width
    side = round(len(names) ** 0.5)
    return (side, side) if side > 1 and side**2 == len(names) else None


def read_images(folder: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Yield a row for each image, at the model's size or else in the shape of the first image."""
    height, width = pixel_grid(options.wanted) or _first_shape(folder, options.image_size)
    names = [f"pixel_{row}_{column}" for row in range(height) for column in range(width)]
    files = image_files(folder)
    rows_before = 0
    while paths := list(islice(files, rows_at_a_time(len(names)))):
        resized = [_grey(path).resize((width, height), Image.Resampling.BOX) for path in paths]
        shades = np.stack([np.asarray(image).ravel() for image in resized])
        relative_paths = [path.relative_to(folder) for path in paths]
        origins = {
            "file": [path.as_posix() for path in relative_paths],
            options.label: [path.parts[0] if path.parent.parts else "" for path in relative_paths],
        }
        frame = pd.concat([pd.DataFrame(origins), pd.DataFrame(shades, columns=names)], axis=1)
        yield RawTable(frame.set_axis(frame.index + 1 + rows_before), folder.name, are_images=True)
        rows_before += len(paths)


def _first_shape(folder: Path, longest_side: int) -> tuple[int, int]:
    image = _grey(next(image_files(folder)))
    image.thumbnail((longest_side, longest_side))
    return image.height, image.width


def _grey(path: Path) -> Image.Image:
    """Return the image upright, on white, and in shades from 0 to 255."""
    try:
        with Image.open(path) as opened:
            is_signed = opened.getexif().get(SAMPLE_FORMAT_TAG) == SIGNED_INTEGERS
            image = ImageOps.exif_transpose(opened)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"{path} cannot be read as an image: {error}") from None
    if image.mode.startswith(("I", "F")):  # Pillow's conversion would clip these.
        return Image.fromarray(_deep_shades(image, is_signed).astype(np.float32))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L")


def _deep_shades(image: Image.Image, is_signed: bool) -> np.ndarray:
    """Scale an image of more than 8 bits to a white of 255. Fractions keep its finer shades."""
    stored = np.asarray(image)
    if image.mode == "I" and not is_signed:  # Pillow takes all 32-bit integers for signed ones.
        stored = stored.view(np.uint32)
    values = np.nan_to_num(stored.astype(np.float64), posinf=0, neginf=0)
    if image.mode.startswith("I;16"):
        return values * WHITE / WHITE_IN_16_BITS
    largest = np.abs(values).max()
    white = next((white for white in USUAL_WHITES if largest <= MOST_OVERSHOOT * white), largest)
    return values * WHITE / white
