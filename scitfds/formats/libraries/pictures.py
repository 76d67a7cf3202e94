"""PNG and JPEG, by Pillow."""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageMode

from scitfds.errors import SourceError
from scitfds.formats.attributes import Attributes
from scitfds.formats.contents import Contents
from scitfds.formats.libraries.adapter import IMAGE, LibraryFile, add, image_axes

_AS_TIFF = "Save it as a TIFF file."


@contextlib.contextmanager
def open_file(path: Path) -> Iterator[LibraryFile]:
    try:
        opened = Image.open(path, formats=["PNG", "JPEG"])
    except Image.DecompressionBombError as error:
        raise SourceError(path, "it has more pixels than Pillow decodes", _AS_TIFF) from error
    with opened:
        yield PictureFile(opened)


class PictureFile(LibraryFile):
    def __init__(self, image: ImageFile.ImageFile) -> None:
        self._image = image

    def describe(self, contents: Contents) -> None:
        image, mode = self._image, ImageMode.getmode(self._image.mode)
        if len(mode.bands) > 1 and ";16" in str(image.tile[0][3]):
            raise SourceError(contents.path, "Pillow cuts its 16-bit colours to 8 bits", _AS_TIFF)
        if image.format == "PNG" and getattr(image, "is_animated", False):
            raise SourceError(contents.path, "it is an animation", _AS_TIFF)
        shape = (image.height, image.width, len(mode.bands))[: 2 + (len(mode.bands) > 1)]
        said: Attributes = {"mode": image.mode}
        if image.palette:
            said["palette"] = np.frombuffer(image.palette.getdata()[1], np.uint8).reshape(-1, 3)
        if (
            "exif" in image.info
            and (turn := image.getexif().get(ExifTags.Base.Orientation, 1)) != 1
        ):
            said["Orientation"] = turn
        axes = image_axes(("y", "x", "band")[: len(shape)])
        add(contents, IMAGE, IMAGE, shape, np.dtype(mode.typestr), said, is_streamed=True, **axes)

    def read(self, key: Hashable, ranges: Sequence[slice]) -> np.ndarray:
        values = np.array(self._image)
        # Pillow's True is the byte 255.
        return (values.view(np.uint8) > 0 if values.dtype == bool else values)[tuple(ranges)]
