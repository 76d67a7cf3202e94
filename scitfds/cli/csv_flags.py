"""The flags for CSV and TSV sources."""

from scitfds.formats.csv.format import Csv

add_arguments, options = Csv.options.add_flags, Csv.options.from_flags
