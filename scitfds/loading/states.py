"""What `state_dict` saves, and whether a loader would continue a saved run."""

import ast
import re
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from scitfds.errors import UsageError
from scitfds.loading.order.schedule import Schedule
from scitfds.loading.order.windows import WindowIndex, Windows
from scitfds.loading.splits.base import Split
from scitfds.support.arguments import whole_number

State: TypeAlias = dict[str, int | str]
POOL = "pool"
_SAME_OR_ANEW = "Use the same, or start anew."
# States once named their windows by the arguments.
_SPELT = re.compile(r"Windows\(back=(.+), ahead=(.+), stride=(.+), time=(.+), step=(.+)\)")


class _WithoutSearch(Windows):
    """What those arguments meant then: no clock, unless the user or the builder had named one."""

    finds_clock = False


def _plain(text: str) -> str:
    return re.sub(r"^np\.\w+", "", text)


class States(NamedTuple):
    split: Split
    schedule: Schedule
    windows: WindowIndex | None

    def at(self, step: int) -> State:
        content = {"content": self.split.digest, "selection": self.schedule.sampler.digest}
        windows = {"windows": "None" if self.windows is None else self.windows.digest}
        given = {name: value for name, value in self._optional().items() if value is not None}
        return {"step": step, **self._order(), **content, **windows, **given}

    def step_of(self, state: Mapping[str, int | str]) -> int:
        if (
            not isinstance(state, Mapping)
            or not {"step", "windows", *self._order()} <= state.keys()
        ):
            raise UsageError("This is not the state_dict() of scitfds.batches. Pass that.")
        if state.get(POOL) != self._optional()[POOL]:
            raise UsageError(
                "The state was saved with more of its sources' rows in memory to shuffle, or on "
                "other sources, so these batches would not continue it. Use that run's "
                "memory_budget and features, or start anew."
            )
        # The first release saved neither, and only a manifest tells what a dataset holds.
        if state.get("selection", "") != self.schedule.sampler.digest:
            raise UsageError(
                "The state was saved with another subset, other weights or other shares, so these "
                f"batches would not continue it. {_SAME_OR_ANEW}"
            )
        if not self._has_windows(str(state["windows"])):
            raise UsageError(
                "The state was saved with other windows, or with windows that break at other rows, "
                f"so these batches would not continue it. {_SAME_OR_ANEW} An earlier release broke "
                "them as Windows(..., time=False, within=False) does, unless it was told a clock."
            )
        for name, ours in {**self._optional(), **self._order()}.items():
            if state.get(name) != ours:
                raise UsageError(
                    f"The state was saved with {name} = {state.get(name)!r}, and these batches "
                    f"have {ours!r}, so they would not continue it. {_SAME_OR_ANEW}"
                )
        if len({state.get("content", ""), self.split.digest} - {""}) > 1:
            raise UsageError(
                f"The state was saved on another dataset called {self.split.name}, on "
                f"another build of it, or on sources that have changed. {_SAME_OR_ANEW}"
            )
        return whole_number("step", state["step"], 0)  # type: ignore[arg-type]

    def _has_windows(self, saved: str) -> bool:
        if self.windows is None:
            return saved == "None"
        if (spelt := _SPELT.fullmatch(saved)) is None:
            return saved == self.windows.digest
        try:
            back, ahead, stride, time, step = map(ast.literal_eval, map(_plain, spelt.groups()))
            theirs = self.split.windows(_WithoutSearch(back, ahead, stride, time, step, False))
        except (ValueError, SyntaxError):
            return False
        return theirs is not None and theirs.digest == self.windows.digest

    def _optional(self) -> dict[str, int | str | None]:
        options = self.schedule.options
        patches = repr(options.patches) if options.patches else None
        pools = self.schedule.pools
        pooled = {
            POOL: pools.size if pools else None,
            "runs of chunks": pools.runs if pools else None,
            "world_size": options.share.world_size if pools else None,
        }
        return {"bucket": options.bucket, "patches": patches, **pooled}

    def _order(self) -> State:
        """All that decides which examples a step holds."""
        options = self.schedule.options
        return {
            "dataset": self.split.name,
            "split": self.split.selected,
            "examples": self.schedule.size,
            "batch_size * world_size": self.schedule.global_batch,
            "drop_remainder": options.drop_remainder,
            "shuffle": options.shuffle,
            "seed": options.seed,
            "block_size": options.block_size,
        }
