"""A dataset's description in Croissant 1.1, for search engines and other catalogs."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from scitfds.building.checksums import file_digests
from scitfds.catalog.entry import CatalogEntry
from scitfds.catalog.provenance import is_tfrecord
from scitfds.catalog.schema import ShownFeature
from scitfds.storage.locating import INFO_FILE
from scitfds.support.console import visible
from scitfds.support.types import Json

_TERMS = (
    *("arrayShape", "citeAs", "column", "containedIn", "equivalentProperty", "extract", "field"),
    *("fileObject", "fileProperty", "fileSet", "format", "includes", "isArray", "isLiveDataset"),
    *("jsonPath", "key", "md5", "parentField", "path", "recordSet", "references", "regex"),
    *("repeated", "replace", "samplingRate", "separator", "source", "subField", "transform"),
)
_CONTEXT: Json = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "dct": "http://purl.org/dc/terms/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "sc": "https://schema.org/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS},
}
_TYPE_BY_KIND = {"b": "sc:Boolean", "i": "cr:Int", "u": "cr:UInt", "f": "cr:Float"}
_MOST_HASHED_BYTES = 2 << 30
_MOST_LISTED = 400
_TFRECORD = "https://www.tensorflow.org/tutorials/load_data/tfrecord"
USE = (
    "It describes the dataset to search engines and other catalogs. It is no way to load it: "
    "mlcroissant has no reader for the files that TFDS stores."
)


def croissant_json(entry: CatalogEntry) -> str:
    """JSON in which no text can close or comment out a script element."""
    text = json.dumps(_dataset(entry), indent=1)
    return text.replace("<", r"\u003c").replace(">", r"\u003e").replace("&", r"\u0026")


def _dataset(entry: CatalogEntry) -> Mapping[str, Json]:
    manifest = entry.stored.manifest
    about = "Load these with scitfds or tensorflow_datasets. mlcroissant cannot read their files."
    examples = _node(
        "RecordSet", "examples", description=about, field=list(map(_field, entry.features))
    )
    mark = ["Synthetic data: built from generated files."] if entry.synthetic else []
    dataset: dict[str, Json] = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": entry.title,
        "description": visible("\n\n".join(mark + entry.paragraphs)),
        "version": str(entry.info.version),
        "url": entry.link,
        "license": visible(entry.licence),
        "citeAs": visible(entry.citation),
        "dateCreated": manifest.built_at if manifest else None,
        "keywords": ["synthetic"] if entry.synthetic else [],
        "distribution": [_shards(entry), *_published_files(entry)],
        "recordSet": [examples, *([_splits(entry)] if entry.splits else [])],
    }
    return {key: value for key, value in dataset.items() if value}


def _node(kind: str, name: str, **more: Json) -> Mapping[str, Json]:
    return {"@type": f"cr:{kind}", "@id": name, "name": name.rpartition("/")[2], **more}


def _shards(entry: CatalogEntry) -> Mapping[str, Json]:
    info, tfrecord = entry.info, is_tfrecord(entry.stored)
    suffix = "tfrecord" if tfrecord else info.file_format.file_suffix
    about = "Serialized tf.train.Example records, below a TFDS data directory."
    base = f"{entry.data_dir}/" if entry.is_published else ""
    encoding = _TFRECORD if tfrecord else "application/octet-stream"
    files = f"{base}{info.full_name}/*.{suffix}*"
    return _node("FileSet", "shards", description=about, encodingFormat=encoding, includes=files)


def _published_files(entry: CatalogEntry) -> Iterator[Mapping[str, Json]]:
    """Croissant wants a SHA-256 for each, so the shards of a large dataset are not listed."""
    if not entry.is_published or entry.stored.is_remote:
        return
    folder = Path(entry.stored.folder)
    shards = [Path(path) for split in entry.stored.splits.values() for path in split.paths]
    is_small = entry.num_bytes <= _MOST_HASHED_BYTES and len(shards) <= _MOST_LISTED
    paths = [folder / INFO_FILE, *(shards if is_small and is_tfrecord(entry.stored) else ())]
    for path, digest in zip(paths, file_digests(paths, "sha256"), strict=True):
        yield _node(
            "FileObject",
            path.name,
            contentUrl=f"{entry.data_dir}/{quote(entry.info.full_name)}/{quote(path.name)}",
            contentSize=f"{path.stat().st_size} B",
            encodingFormat="application/json" if path.name == INFO_FILE else _TFRECORD,
            sha256=digest,
        )


def _field(feature: ShownFeature) -> Mapping[str, Json]:
    shape = [-1 if length is None else length for length in feature.shape]
    dtype, notes = feature.dtype, [feature.doc, feature.units and f"Units: {feature.units}."]
    if dtype.kind == "c":  # Croissant has no complex type
        dtype, shape = dtype.type().real.dtype, [*shape, 2]
        notes.append("Complex: the last axis holds the real and the imaginary part.")
    data_type = "sc:Text" if feature.is_text else _TYPE_BY_KIND.get(dtype.kind, "sc:Float")
    if data_type.startswith("cr:"):
        data_type += str(8 * dtype.itemsize)
    name = visible(feature.name)
    field: dict[str, Json] = {
        "@type": "cr:Field",
        "@id": f"examples/{quote(name, safe='')}",
        "name": name,
        "description": visible(" ".join(filter(None, notes))),
        "dataType": "sc:ImageObject" if feature.is_image else data_type,
        "source": {"fileSet": {"@id": "shards"}, "extract": {"column": name}},
    }
    if shape and not feature.is_image:
        field |= {"isArray": True, "arrayShape": ",".join(map(str, shape))}
    return {key: value for key, value in field.items() if value}


def _splits(entry: CatalogEntry) -> Mapping[str, Json]:
    types = {"name": "sc:Text", "examples": "sc:Integer"}
    fields = [_node("Field", f"splits/{name}", dataType=types[name]) for name in types]
    data: Json = [{"splits/name": s.name, "splits/examples": s.num_examples} for s in entry.splits]
    key = {"@id": "splits/name"}
    return _node("RecordSet", "splits", dataType="cr:Split", key=key, field=fields, data=data)
