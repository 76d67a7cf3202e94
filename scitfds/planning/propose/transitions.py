"""T + 1 states beside T actions: each step gets its own state, and the next one."""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from scitfds.formats.contents import Array
from scitfds.planning import names
from scitfds.planning.read.sequences import ONE_SEQUENCE, Shifted
from scitfds.support.episode_names import words_of
from scitfds.support.nests import KeyPath

_OF_AN_AGENT = re.compile(r"(^|_)(obs|observation|state|act|action|control|rew|reward)s?(_|$)")
_ACTION = re.compile(r"(^|_)(act|action)s?(_|$)")
# A vector with one value more or less than a shorter sequence has steps may be so by chance.
_TELLING_STEPS = 8
_ONE_MORE = "There is one more of"


def is_an_agents(array: Array) -> bool:
    return any(_OF_AN_AGENT.search(words_of(name)) for name in array.name)


def is_an_action(name: KeyPath) -> bool:
    return any(_ACTION.search(words_of(one)) for one in name)


def tells(array: Array, steps: int, ndim: int) -> bool:
    """Whether one item more or less than `steps` is no chance. A sequence has `ndim` axes of it."""
    return steps >= _TELLING_STEPS or ndim > 1 or is_an_agents(array)


def next_names(longer: Collection[KeyPath], every: Collection[KeyPath]) -> dict[KeyPath, KeyPath]:
    """`obs/image` gives `next_obs/image`, below the group that `every` array is in."""
    depth = len(names.common_group(every))
    taken = {name[depth] for name in every}
    return {
        name: (*name[:depth], names.unused(f"next_{name[depth]}", taken), *name[depth + 1 :])
        for name in longer
    }


def with_next(
    array: Array, axis: int, following: Mapping[KeyPath, KeyPath], starts: np.ndarray = ONE_SEQUENCE
) -> list[Array]:
    """What stands for `array` among steps whose sequences begin at `starts`."""
    if array.name not in following:
        return [array]
    own, later = (Shifted.of(array, axis, by, starts) for by in (0, 1))
    return [own, later.named(following[array.name])]


def described(following: Mapping[KeyPath, KeyPath]) -> Iterable[str]:
    if following:
        yield (
            f"{_ONE_MORE} {names.listed(following)} than a sequence has steps, so each "
            f"step also holds the one after it, as {names.listed(following.values())}."
        )


def is_notice(text: str) -> bool:
    return text.startswith(_ONE_MORE)
