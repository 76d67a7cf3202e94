"""TFDS's notation for splits and their slices, such as `train[:10%]+test`."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

_TERM = re.compile(r"([\w-]+)(?:\[([^\]]*)\])?")
_BOUND = re.compile(r"(?:(-?[\d_.]+)(%|shard)?)?")


class SplitSize(NamedTuple):
    shard_lengths: Sequence[int]

    @property
    def num_examples(self) -> int:
        return sum(self.shard_lengths)


class _Absolute(Protocol):
    splitname: str
    from_: int | None
    to: int | None


class Instruction(Protocol):
    """One of TFDS's own objects, such as a `ReadInstruction` or a share of `even_splits`."""

    def to_absolute(self, split_infos: Mapping[str, SplitSize]) -> list[_Absolute]: ...


SplitSpec: TypeAlias = str | Instruction


def names_in(spec: str) -> list[str]:
    return list(dict.fromkeys(name for name, _ in _terms(spec)))


def resolve(spec: SplitSpec, sizes: Mapping[str, SplitSize]) -> list[tuple[str, range]]:
    """The examples of each split that `spec` selects, in its order. Raises `ValueError`."""
    chosen = []
    if not isinstance(spec, str) and hasattr(spec, "to_absolute"):
        for some in spec.to_absolute(sizes):
            examples = range(sizes[some.splitname].num_examples)
            chosen.append((str(some.splitname), examples[some.from_ : some.to]))
    else:
        for name, bounds in (
            [(spec, None)] if isinstance(spec, str) and spec in sizes else _terms(spec)
        ):
            if name == "all" and name not in sizes and bounds is None:
                chosen += [(name, range(size.num_examples)) for name, size in sizes.items()]
            elif name in sizes:
                chosen.append((name, _sliced(bounds, sizes[name])))
            else:
                raise ValueError(f"'{name}' is unknown")
    return [(name, examples) for name, examples in chosen if examples]


def _terms(spec: SplitSpec) -> list[tuple[str, str | None]]:
    if not isinstance(spec, str):
        raise ValueError("give one split, such as 'train' or 'train+test'")
    terms = [_TERM.fullmatch(term) for term in re.split(r"\s*\+\s*", spec)]
    if not all(terms):
        raise ValueError("write a slice as in 'train[:80%]'")
    return [(term[1], term[2]) for term in terms if term]


def _sliced(text: str | None, size: SplitSize) -> range:
    total = size.num_examples
    if text is None:
        return range(total)
    matches = [_BOUND.fullmatch(bound) for bound in text.split(":")]
    bounds = [match[1] for match in matches if match]
    unit = next((match[2] for match in matches if match and match[2]), None)
    if len(bounds) == 1 and unit == "shard":
        bounds.append(str(int(bounds[0]) + 1))
    if not all(matches) or len(bounds) != 2 or not any(bounds):
        raise ValueError(f"[{text}] is not a slice such as [:80%], [10:20] or [3shard]")

    def position(bound: str, is_stop: bool) -> int:
        if unit == "%" and abs(float(bound)) > 100:
            raise ValueError(f"{bound}% is not between -100% and 100%")
        if unit == "shard":  # for TFDS, a stop at shard 0 is the end
            return total if is_stop and not int(bound) else sum(size.shard_lengths[: int(bound)])
        place = round(float(bound) * total / 100) if unit else int(bound)
        if abs(place) > total:
            raise ValueError(f"[{text}] reaches past its {total} examples")
        return place

    start, stop = (position(bound, n == 1) if bound else None for n, bound in enumerate(bounds))
    return range(total)[start:stop]
