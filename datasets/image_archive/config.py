"""The options of the dataset, and the features that every kind of source gives."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow_datasets as tfds

from scitfds.datasets.options import require

UNLABELLED = -1
Classes = Sequence[str] | int  # their names, or only their number


@dataclasses.dataclass(eq=False)
class Config(tfds.core.BuilderConfig):
    """Options.

    Attributes:
        skip_corrupt: Leave out corrupt and oversized images, and list them in the manifest.
        bit_depth: 8 or 16, for encoded images. Needed where only some have 16 bits.
        first_frame: Use the first frame of an image that has several.
        apply_exif: Rotate images upright. False keeps their bytes and ignores the orientation.
        image_key, label_key, channels_first: For HDF5 files, in place of the guess.
    """

    skip_corrupt: bool = False
    bit_depth: int | None = None
    apply_exif: bool = True
    image_key: str | None = None
    label_key: str | None = None
    channels_first: bool | None = None
    first_frame: bool | None = None

    def __post_init__(self) -> None:
        require(self, "bit_depth", self.bit_depth in (None, 8, 16), "8 or 16")
        for name in ("skip_corrupt", "apply_exif", "channels_first", "first_frame"):
            kinds = bool if name in ("skip_corrupt", "apply_exif") else bool | None
            require(self, name, isinstance(vars(self)[name], kinds), "true or false")
        for name in ("image_key", "label_key"):
            valid = isinstance(vars(self)[name], str | None)
            require(self, name, valid, "the name of an HDF5 array")


def encoded_image(bit_depth: int | None) -> tfds.features.Image:
    if bit_depth == 16:
        return tfds.features.Image(dtype=np.uint16, encoding_format="png", doc="RGB, 16 bits.")
    return tfds.features.Image(doc="RGB.")


def features(image: tfds.features.FeatureConnector, classes: Classes) -> tfds.features.FeaturesDict:
    how = {"num_classes": classes} if isinstance(classes, int) else {"names": classes}
    label = tfds.features.ClassLabel(**how, doc="-1 where the source has none.")
    filename = tfds.features.Text(doc="The path in the folder or archive, or FILE:ROW.")
    return tfds.features.FeaturesDict({"image": image, "label": label, "filename": filename})
