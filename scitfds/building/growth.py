"""Planning the examples of new sources so that they mean what the stored ones do."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import tensorflow_datasets as tfds

from scitfds.building.features import class_names, proto_nodes, storable_features
from scitfds.building.plan import Plan
from scitfds.errors import SourceError, UsageError
from scitfds.formats.parts import Sources
from scitfds.planning.names import listed
from scitfds.planning.split_names import split_of_file
from scitfds.storage.absent import absences_in
from scitfds.storage.meaning.comparison import differences_between
from scitfds.storage.meaning.description import meanings_by_source, section
from scitfds.storage.remote import Location
from scitfds.support.types import Json
from scitfds.tf.leaves import leaves_of

BUILD_ANEW = "Leave it out, or build the whole dataset anew with --overwrite."


@dataclasses.dataclass(frozen=True)
class Growth:
    """A stored dataset, and the sources to add to it."""

    folder: Location
    info: tfds.core.DatasetInfo
    stored: Sources
    added: Sources
    counts: Mapping[str, int]  # of stored examples, by split
    notes: Mapping[str, Json]

    @property
    def whole(self) -> Sources:
        return Sources(self.added.root, (*self.stored.files, *self.added.files))

    def only_new(self, plan: Plan) -> Plan:
        """A plan of the `whole`, less the parts that are stored."""
        every, added = set(self.whole.files), set(self.added.files)
        if not all(Path(part.path) in every for parts in plan.splits.values() for part in parts):
            raise UsageError("the builder has parts whose path is none of its sources")
        splits = {k: [p for p in some if Path(p.path) in added] for k, some in plan.splits.items()}
        return dataclasses.replace(plan, splits=splits)

    def check_order(self, files: Sequence[Path]) -> None:
        """`files` are in the order of a whole build. Those named for another split do not count."""
        stored, first_new = set(self.stored.files), dict[str | None, Path]()
        for file in files:
            split = split_of_file(self.added.relative(file))
            if file not in stored:
                first_new.setdefault(split, file)
            elif split in first_new:
                raise self.out_of_order(first_new[split])

    def out_of_order(self, file: Path | str) -> SourceError:
        cause = "it belongs before rows that are stored, and the dataset is kept in order"
        return SourceError(file, cause, BUILD_ANEW)


def differences(
    planned: tfds.core.DatasetInfo, stored: tfds.core.DatasetInfo
) -> Iterator[tuple[str, str, str]]:
    """Equal records are equal values only if they are described alike.

    Yields the file that says otherwise, what differs, and a remark that names the features.
    """

    def among(*sides: Mapping) -> str:
        keys = [key for key in {**sides[0], **sides[1]} if sides[0].get(key) != sides[1].get(key)]
        return f" ({listed(keys)})" if keys else ""

    features, displaced = storable_features(planned.features)
    both = features, stored.features
    protos = [one.to_proto() for one in both]
    if names := among(*map(class_names, both)):
        yield "", "class names (*.labels.txt)", names
    if protos[0] != protos[1]:
        nodes = (
            {k: n for k, n in proto_nodes(p) if not n.HasField("features_dict")} for p in protos
        )
        yield "features.json", "types or shapes", among(*nodes)
    said = json.loads(json.dumps({**planned.metadata}))
    said["class_names"] = {**section(said, "class_names"), **displaced}
    before, leaves = {**(stored.metadata or {})}, [leaf.name for leaf in leaves_of(features)]
    claims = [
        {
            f"{side} {source}".strip(): some
            for source, some in meanings_by_source(one, leaves).items()
        }
        for side, one in (("the dataset", before), ("the sources", said))
    ]
    for difference in differences_between(claims, may_mix=any).values():
        yield "metadata.json", "meanings", f" ({difference})"
    now, then = absences_in(said), absences_in(before)
    odd = [k for k in now | then if k not in now or k not in then or now[k].contradicts(then[k])]
    if odd:
        yield "metadata.json", "features that a split lacks", f" ({listed(odd)})"
    if names := among(section(said, "time"), section(before, "time")):
        yield "metadata.json", "'time'", names


def joined_notes(old: Mapping[str, Json], new: Mapping[str, Json]) -> dict[str, Json]:
    notes = {**old, **new}
    for key in old.keys() & new.keys():
        before, now = old[key], new[key]
        if isinstance(before, dict) and isinstance(now, dict):
            notes[key] = before | now
        elif isinstance(before, list) and isinstance(now, list):
            notes[key] = list({json.dumps(item): item for item in (*before, *now)}.values())
    return notes
