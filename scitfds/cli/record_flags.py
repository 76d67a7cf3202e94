"""The flags for TFRecord sources, for `bench`."""

from scitfds.formats.tfrecord.format import TfRecord

add_arguments, options = TfRecord.options.add_flags, TfRecord.options.from_flags
