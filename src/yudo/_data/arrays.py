"""Reading an array from a .npy file or a folder of images."""

from pathlib import Path

import numpy as np

from yudo._errors import DataError
from yudo._numerics.arrays import Array
from yudo._progress import tracked

_IMAGES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
MOST_PIXELS = 2**18


def image_files(folder: str) -> list[Path]:
    files = Path(folder).rglob("*")
    return sorted(file for file in files if file.suffix.lower() in _IMAGES and not file.name.startswith("."))


def is_array(path: str) -> bool:
    return path.lower().endswith(".npy") or bool(image_files(path))


def read_array(path: str) -> Array | None:
    """None if `path` is neither. A .npy file is mapped, not loaded."""
    if (place := Path(path)).is_dir():
        return _images(found) if (found := image_files(path)) else None
    if place.suffix.lower() != ".npy":
        return None
    try:
        return np.asarray(np.lib.format.open_memmap(place, "r"))
    except ValueError as error:
        raise DataError(f"{path} is not a NumPy array of numbers: {error}") from None


def _images(files: list[Path]) -> Array:
    """Grey if all are, and otherwise in colour."""
    pictures = [_pixels(file) for file in tracked(files, "Reading images")]
    for file, picture in zip(files, pictures, strict=True):
        if picture.shape[:2] != pictures[0].shape[:2] or picture.dtype != pictures[0].dtype:
            first, other = ("{1} × {0} ".format(*p.shape) + f"({8 * p.itemsize}-bit)" for p in (pictures[0], picture))
            raise DataError(f"All images must be alike, but {files[0]} is {first} and {file} is {other}.")
    if all(picture.ndim == 2 for picture in pictures):
        return np.stack(pictures)
    return np.stack([p if p.ndim == 3 else np.repeat(p[..., None], 3, axis=2) for p in pictures])


def _pixels(file: Path) -> Array:
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as image:
            if image.width * image.height > MOST_PIXELS:
                raise ValueError(f"it has more than the limit of {MOST_PIXELS:,} pixels. Scale it down")
            upright = ImageOps.exif_transpose(image)
            if upright.mode[0] in "IF":
                return np.asarray(upright)
            # What is transparent is seen against white.
            colours = np.asarray(
                Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
            )
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"Cannot read the image {file}: {error}.") from None
    return np.array(colours[..., 0] if (colours[..., :3] == colours[..., :1]).all() else colours[..., :3])
