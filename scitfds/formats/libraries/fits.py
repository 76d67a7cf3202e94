"""FITS images and tables, by astropy."""

import contextlib
import dataclasses
import functools
import io
import itertools
import re
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, TypeAlias, cast

import numpy as np
from astropy.io import fits

from scitfds.formats.attributes import Attribute, Attributes
from scitfds.formats.base import is_gzipped
from scitfds.formats.contents import TEXT, Contents, Element, absolute
from scitfds.formats.elements import elements_in
from scitfds.formats.libraries.adapter import IMAGE, LibraryFile, add, check_whole, image_axes
from scitfds.formats.libraries.datasums import REMEDY, DataSum, Summed
from scitfds.formats.libraries.held import inflated
from scitfds.formats.libraries.placed import Place
from scitfds.formats.npy.reader import SPREAD_ROWS
from scitfds.support.nests import KeyPath

Hdu: TypeAlias = (
    fits.PrimaryHDU | fits.ImageHDU | fits.CompImageHDU | fits.BinTableHDU | fits.TableHDU
)
# These say how the values are laid out, or become attributes of other names.
_OF_STORAGE = re.compile(
    r"|SIMPLE|XTENSION|EXTEND|BITPIX|NAXIS[0-9]*|[PG]COUNT|TFIELDS|THEAP|CHECKSUM|DATASUM|BSCALE"
    r"|BZERO|BLANK|BUNIT|T(TYPE|FORM|UNIT|SCAL|ZERO|NULL|DIM|DISP|BCOL)[0-9]+"
)
_PLAIN_COLUMNS = "BIJKEDCM"
_SPELLED = {"A": "text", "L": "bool"}
_UNSIGNED = {"I": 2**15, "J": 2**31, "K": 2**63}  # their TZERO
_BLOCK_BYTES = 2880
_CARD = re.compile(r"(?!END {77})(.{80}(?:CONTINUE.{72})*)|.+", re.DOTALL)
# So much is checked in less time than astropy takes for a header.
_SOON_SUMMED_BYTES = 1 << 20


@contextlib.contextmanager
def open_file(path: Path) -> Iterator[LibraryFile]:
    content = inflated(path) if is_gzipped(path) else b""
    with (
        io.BytesIO(content) if content else open(path, "rb") as file,
        fits.open(file, do_not_scale_image_data=True) as hdus,
    ):
        yield FitsFile(hdus, file, len(content))


class FitsFile(LibraryFile):
    """An array's key is the number of its HDU, and that of its column if it is one."""

    def __init__(self, hdus: fits.HDUList, file: BinaryIO, inflated_bytes: int) -> None:
        self._hdus, self._file, self._inflated_bytes = hdus, file, inflated_bytes
        self._columns: dict[int, set[str]] = {}

    def describe(self, contents: Contents) -> None:
        seen = set[KeyPath]()
        for number, hdu in enumerate(self._whole_hdus(contents)):
            is_table = isinstance(hdu, fits.BinTableHDU | fits.TableHDU)
            is_image = isinstance(hdu, fits.CompImageHDU) or hdu.is_image
            header = stored = self._stored_header(hdu)
            if isinstance(hdu, fits.CompImageHDU):
                header = _cards(hdu.header.tostring())
            if not number and is_image and not hdu.shape:
                contents.attributes[()] = _keywords(header)
                continue
            name = "" if hdu.name in ("PRIMARY", "COMPRESSED_IMAGE") else hdu.name
            name = name.replace("/", "_") or (IMAGE[0] if is_image else "table")
            paths = ((f"{name}_{n}" if n else name,) for n in itertools.count())
            seen.add(path := next(path for path in paths if path not in seen))
            first = len(contents.arrays)
            if is_image and hdu.shape:
                self._add_image(contents, path, number, header)
            elif is_table and self._name_columns(number):
                self._add_table(contents, path, number, header)
            elif hdu.size:
                contents.skipped[path] = "it is neither an image nor a table"
            else:
                contents.attributes[path] = _keywords(header)
            # Some writers leave it blank or 0 if they know none.
            if (said := str(stored.get("DATASUM")).strip()).isdecimal() and int(said):
                where = hdu.fileinfo()
                self._guard(contents, first, DataSum(where["datLoc"], where["datSpan"], int(said)))
        contents.marks.is_one_table = True

    def _name_columns(self, number: int) -> set[str]:
        """FITS lets a column have no name, or another's, but astropy does not."""
        header, taken = self._hdus[number].header, self._columns.setdefault(number, set())
        for place in range(len(taken) + 1, header.get("TFIELDS", 0) + 1):
            name = given = str(header.get(f"TTYPE{place}") or "")
            while not name or name in taken:
                name = f"{name or 'column'}_{place}"
            if name != given:
                header[f"TTYPE{place}"] = name
            taken.add(name)
        return taken

    def _stored_header(self, hdu: Hdu) -> Attributes:
        where = hdu.fileinfo()
        self._file.seek(where["hdrLoc"])
        stored = self._file.read(where["datLoc"] - where["hdrLoc"])
        return _cards(stored.decode("ascii", "replace").replace("\ufffd", "?"))

    def _guard(self, contents: Contents, first: int, datasum: DataSum) -> None:
        """The arrays from `first` on are read only if they match."""
        arrays = contents.arrays[first:]
        if datasum.nbytes > _SOON_SUMMED_BYTES and not self._inflated_bytes:
            for place, array in enumerate(arrays, first):
                name, stamp = absolute(array.path[:1]), contents.stamps[0]
                key = Summed(array.key, name, array.shape, stamp, datasum)
                contents.arrays[place] = dataclasses.replace(array, key=key)
        elif arrays and not datasum.holds_in(self._file):
            del contents.arrays[first:]
            contents.refuse(arrays[0].path[:1], "does not match its DATASUM", REMEDY)

    def _whole_hdus(self, contents: Contents) -> list[Hdu]:
        """astropy only warns of a file that is cut short, and drops a header that is."""
        hdus = list(self._hdus)
        last = hdus[-1].fileinfo()
        end = last["datLoc"] + last["datSpan"]
        check_whole(contents, end - _BLOCK_BYTES + 1, self._inflated_bytes)  # padding may lack
        self._file.seek(end)
        if b"XTENSION".startswith(self._file.read(8) or b"none"):
            raise ValueError(f"the header after HDU {len(hdus) - 1} cannot be read")
        return hdus

    def _place(self, hdu: Hdu, offset: int = 0, stride: int = 0, spells: str = "") -> Place:
        start = hdu.fileinfo()["datLoc"] + offset
        return Place(start, stride=stride, gzipped=self._inflated_bytes, spells=spells)

    def _add_image(
        self, contents: Contents, path: KeyPath, number: int, header: Attributes
    ) -> None:
        hdu = self._hdus[number]
        shape, bits = hdu.shape, cast(int, header["BITPIX"])
        dtype = np.dtype(f">{'u' if bits == 8 else 'i' if bits > 0 else 'f'}{abs(bits) // 8}")
        # As astropy does: the narrowest floats that hold the integers, and NaN for BLANK.
        floats = np.result_type(dtype, np.float32)
        scale, zero = (cast(float | None, header.get(name)) for name in ("BSCALE", "BZERO"))
        said = _keywords(header) | _packing(dtype, floats, scale, zero, header.get("BLANK"))
        if "_FillValue" in said and not _is_shifted(dtype, scale, zero):
            said.setdefault("scale_factor", floats.type(1))
        said |= {"units": str(header["BUNIT"])} if header.get("BUNIT") else {}
        if _is_shifted(dtype, scale, zero):
            contents.marks.shifted.add(path)
        facts = image_axes((*[""] * (len(shape) - 2), "y", "x")[-len(shape) :])
        key: Hashable = self._place(hdu)
        if isinstance(hdu, fits.CompImageHDU):
            key, facts["chunks"] = (number, None), tuple(map(int, hdu.tile_shape))
        add(contents, path, key, shape, dtype, said, **facts)

    def _add_table(
        self, contents: Contents, group: KeyPath, number: int, header: Attributes
    ) -> None:
        hdu = self._hdus[number]
        rows, width = hdu.header["NAXIS2"], hdu.header["NAXIS1"]
        check_whole(contents, self._place(hdu).offset + hdu.size, self._inflated_bytes)
        contents.attributes[group] = _keywords(header)
        is_binary = isinstance(hdu, fits.BinTableHDU)
        for place, column in enumerate(hdu.columns):
            path, key = (*group, column.name), cast(Hashable, (number, place))
            said: Attributes = {"units": column.unit} if column.unit else {}
            if is_binary and column.format.format == "A" and not column.format.repeat:
                contents.skipped[path] = "it is empty"
                continue
            kind: np.dtype | tuple[Element, ...]
            facts: dict[str, object] = {"unlimited": (0,)}
            stored, offset = hdu.columns.dtype.fields[column.name][:2]
            if is_binary and column.format.format in _PLAIN_COLUMNS:
                kind, shape = stored.base.newbyteorder(">"), stored.shape
                key, factors = self._place(hdu, offset, width), (column.bscale, column.bzero)
                said |= _packing(stored.base, np.dtype(np.float64), *factors, _null(hdu, column))
                contents.marks.shifted.update([path] if _is_shifted(stored.base, *factors) else [])
            elif is_binary and column.format.format in _SPELLED:
                kind, shape = np.dtype(f"S{stored.base.itemsize}"), stored.shape
                key = self._place(hdu, offset, width, _SPELLED[column.format.format])
            else:
                shape, kind = _converted_kind(hdu, place)
                facts["chunks"] = tuple(max(1, n) for n in (min(rows, SPREAD_ROWS), *shape))
                if (null := _null(hdu, column)) is not None:
                    said["_FillValue"] = null
            facts["dims"] = f"{group[0]}_record", *[""] * len(shape)
            add(contents, path, key, (rows, *shape), kind, said, **facts)

    def read(self, key: Hashable, ranges: Sequence[slice]) -> np.ndarray:
        number, column = cast(tuple[int, int | None], key)
        hdu = self._hdus[number]
        if column is not None:
            self._name_columns(number)
            rows, *others = ranges or [slice(None)]
            return _converted(hdu, column, rows)[(slice(None), *others)]
        wanted = [range(length)[cut] for length, cut in zip(hdu.shape, ranges, strict=False)]
        if not all(wanted):
            return np.empty((*map(len, wanted), *hdu.shape[len(wanted) :]))
        return hdu.section[(*(slice(some.start, some.stop) for some in wanted), ...)]


def _converted(hdu: Hdu, place: int, rows: slice) -> np.ndarray:
    """Bits, arrays of varying length, and all of a table that is itself text."""
    values, column = (table := hdu.data[rows]).field(place), hdu.columns[place]
    if isinstance(hdu, fits.TableHDU) and (null := _null(hdu, column)) is not None:
        spelled = np.char.strip(np.asarray(table)[column.name])  # astropy makes a 0 of each null
        is_null = spelled == str(column.null).strip().encode()[: column.format.width]
        return np.where(is_null, null if values.dtype.kind == "i" else np.nan, values)
    if values.dtype.kind in "SU":
        text = np.asarray(values)
        return np.char.rstrip(text if text.dtype.kind == "S" else np.char.encode(text), b" ")
    if values.dtype != object:
        return np.array(values)
    is_text = column.format.p_format == "A"
    each = (np.asarray(one).astype("S1").tobytes() if is_text else np.ravel(one) for one in values)
    return np.fromiter(each, object, len(values))


def _null(hdu: Hdu, column: fits.Column) -> int | None:
    """What stands for a missing integer. In a table of text, that may be a word."""
    if not isinstance(hdu, fits.TableHDU):
        if not isinstance(column.null, int):
            return None
        # astropy gives the unsigned value. The standard has the stored one: negative, or the most.
        half = _UNSIGNED.get(column.format.format, 0) * (column.bscale in (None, 1))
        is_unsigned = column.bzero == half and column.null >= 0 and column.null != half - 1
        return column.null - half * is_unsigned
    if column.null is None or column.format.format != "I":
        return None
    with contextlib.suppress(ValueError):
        return int(column.null)
    return int(np.iinfo(column.format.recformat).min)


def _converted_kind(hdu: Hdu, place: int) -> tuple[tuple[int, ...], tuple[Element, ...]]:
    """The shape of a row's value, and its element."""
    column = hdu.columns[place]
    if not (code := getattr(column.format, "p_format", None)):
        first = _converted(hdu, place, slice(1))
        width = hdu.columns.dtype[place].base.itemsize
        is_text = first.dtype.kind == "S"
        return first.shape[1:], elements_in(np.dtype(f"S{width}") if is_text else first.dtype)
    if code == "A":
        return (), (Element((), TEXT),)
    if column.bscale not in (None, 1) or column.bzero or column.dim:
        why = "its arrays of varying length are scaled, or have several axes"
        return (), (Element((), TEXT, unusable=why),)
    dtype = np.dtype(bool if code == "L" else fits.column.FITS2NUMPY[code])
    return (), (Element((None,), dtype, sequence=(None,)),)


def _is_shifted(dtype: np.dtype, scale: float | None, zero: float | None) -> bool:
    """FITS has no unsigned integers and no signed bytes, and so moves them into the other range."""
    half = 256**dtype.itemsize // 2
    return scale in (None, 1) and zero == {"i": half, "u": -half}.get(dtype.kind, "")


def _packing(
    stored: np.dtype, floats: np.dtype, scale: float | None, zero: float | None, blank: object
) -> Attributes:
    """In the terms of the CF conventions."""
    said: Attributes = (
        {"_FillValue": blank} if isinstance(blank, int) and stored.kind in "iu" else {}
    )
    if _is_shifted(stored, scale, zero):
        return said | {"BZERO": int(zero or 0)}
    if scale not in (None, 1) or zero:
        said["scale_factor"] = floats.type(1 if scale is None else scale)
        said["add_offset"] = floats.type(zero or 0)
    return said


def _keywords(header: Attributes) -> Attributes:
    return {name: value for name, value in header.items() if not _OF_STORAGE.fullmatch(name)}


def _cards(header: str) -> Attributes:
    said: Attributes = {}
    for name, value in map(_card, filter(None, _CARD.findall(header))):
        if name in ("COMMENT", "HISTORY") and name in said:
            said[name] = f"{said[name]!s}\n{value!s}"
        elif value is not None:
            said.setdefault(name, value)
    return said


@functools.lru_cache(maxsize=4096)  # astropy takes long over each, and most are in every file
def _card(image: str) -> tuple[str, Attribute]:
    card = fits.Card.fromstring(image)
    # In lower case, a `HIERARCH scale_factor` would be applied as in netCDF.
    name = card.keyword.upper().replace("/", "_")
    try:
        return name, None if isinstance(card.value, fits.Undefined) else card.value
    except fits.VerifyError:
        card.verify("silentfix+ignore")
        return name, str(card.value)
