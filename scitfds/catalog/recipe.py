"""Code that gives a `Task`'s batches as `x` and `y`, which are arrays of one shape each."""

import ast
import math
from collections.abc import Iterator, Sequence

from scitfds.catalog.formatting import call, listed
from scitfds.catalog.overview import Overview
from scitfds.catalog.schema import ShownFeature
from scitfds.catalog.task import Task
from scitfds.tf.stored import Stored

_SUMMED_BYTES = 256 << 20  # of the examples whose statistics scale the values
_MOST_NAMED = 12
_SIDE = 224
_IMPORTS = {
    "jnp": "import jax.numpy as jnp",
    "np": "import numpy as np",
    "scitfds": "import scitfds",
    "tf": "import tensorflow as tf",
    "torch": "import torch",
    "transforms": "from scitfds import transforms",
}


class Recipe:
    def __init__(
        self, stored: Stored, shown: Overview, task: Task, split: str, size: int, data: list[str]
    ) -> None:
        """`data` is the keywords that name the dataset, and `size` that of a batch."""
        self._stored, self._shown, self._task, self._split = stored, shown, task, split
        self._size, self._data = size, data
        self._paths = {feature.name: feature.path for feature in stored.features}
        first, *others = task.inputs
        # A layer takes no batch of bare scalars.
        self._is_stack = bool(others) or not first.shape
        self._x = "inputs" if self._is_stack else first.name
        while self._is_stack and any(path[0] == self._x for path in self._paths.values()):
            self._x += "_"
        self._is_picture = task.resizes or (first.is_image and first.dtype == "uint8")
        padded = [*([] if task.resizes else [first]), *filter(None, [task.target])]
        self._padded = [feature for feature in padded if None in feature.shape]
        # An example with no label is passed over, and a pixel with none is masked.
        self._masks_holes = bool(task.has_holes and task.target and not task.target.is_single)
        self._is_subset = task.has_holes and not self._masks_holes
        self._scaled = [] if self._is_picture else ["*names"]
        self._scaled += [repr(task.target.name)] if task.target and task.kind == "numbers" else []

    def in_words(self) -> str:
        task, target = self._task, self._task.target
        text = f"In the lines for training, `x` is {listed([f.name for f in task.inputs])}"
        text += ", stacked along a last axis" if self._is_stack else ""
        text += ", cut to its middle square, resized" if task.resizes else ""
        text += " and" if self._is_stack or task.resizes else ","
        text += " divided by 255." if self._is_picture else " standardized."
        if target is None:
            text += " The dataset has no label to train on, so `y` is `x`, as for an autoencoder."
        else:
            forms = {"classes": "as class numbers", "names": "as its place in `classes`"}
            forms["flags"] = "with a 0 or a 1 for each class"
            text += f" `y` is {target.name}, {forms.get(task.kind, 'standardized')}."
        text += " Examples that have no `y` are passed over." if self._is_subset else ""
        text += " A missing value is standardized to 0." if self._scaled else ""
        if self._padded:
            names = ["`x`" if f is task.inputs[0] else "`y`" for f in self._padded]
            text += f" Zeros pad {listed(names)} to the largest size"
            seen = " that was seen for this page, and a larger example is cut."
            text += seen if self._shown.sampling else " in each batch."
        if masked := ["padding"] * (target in self._padded) + ["missing"] * self._masks_holes:
            text += f" `mask` is false where `y` is {' or '.join(masked)}."
        return text + (f" These lines leave out {listed(task.left_out)}." if task.left_out else "")

    def keras(self) -> str:
        x, y = self._taken(self._x), self._y()
        x = f"tf.cast({x}, tf.float32) / 255" if self._is_picture else x
        forms = {
            "classes": f"tf.cast({y}, tf.int64)",
            "names": f"tf.argmax({y}[..., None] == classes, -1)",
            "flags": f"tf.cast({y}, tf.float32)",
        }
        known = f"tf.reduce_any({y}[..., None] == classes, -1)"
        body = self._body(x, forms.get(self._task.kind, y), known)
        body.append("    return x, y" + (", mask" if body[2:] else ""))
        end = ["", "ds = batches.map(pair)", "# model.fit(ds, epochs=10)"]
        return self._program("scitfds.load", ["", "def pair(batch):", *body, *end])

    def torch(self) -> str:
        x, y = self._taken(self._x), self._y()
        names = y if self._task.target and self._task.target.is_text else f"{y}.numpy()"
        forms = {
            "classes": f"{y}.long()",
            "names": self._places(names),
            "flags": f"{y}.float()",
        }
        x, y = f"{x} / 255" if self._is_picture else x, forms.get(self._task.kind, y)
        body = self._body(x, y, f"torch.as_tensor(np.isin({names}, classes))")
        body += ["    y = torch.as_tensor(y)"] if self._task.kind == "names" else []
        return self._program("scitfds.torch.loader", ["for batch in batches:", *body])

    def jax(self) -> str:
        x, y = f"jnp.asarray({self._taken(self._x)})", self._y()
        forms = {
            "classes": f"jnp.asarray({y}, 'int32')",
            "names": self._places(y),
            "flags": f"jnp.asarray({y}, 'float32')",
        }
        known, y = f"np.isin({y}, classes)", forms.get(self._task.kind, f"jnp.asarray({y})")
        body = self._body(f"{x} / 255" if self._is_picture else x, y, known)
        body += ["    y = jnp.asarray(y)"] if self._task.kind == "names" else []
        return self._program("scitfds.batches", ["for batch in batches:", *body])

    def _places(self, values: str) -> str:
        """A value that is masked needs a class all the same."""
        return f"classes.searchsorted({values})" + " % len(classes)" * self._masks_holes

    def _body(self, x: str, y: str, known: str) -> list[str]:
        target = self._task.target
        lines = [f"    x = {x}", f"    y = {y if target else 'x'}"]
        masks = [self._taken(target.name, "_mask")] if target and target in self._padded else []
        masks += [known] * self._masks_holes
        return lines + [f"    mask {'&=' if n else '='} {mask}" for n, mask in enumerate(masks)]

    def _y(self) -> str:
        if (target := self._task.target) is None:
            return ""
        is_boxed = target.shape == (1,) and self._task.kind != "numbers"
        return self._taken(target.name) + ("[:, 0]" if is_boxed else "")

    def _taken(self, name: str, suffix: str = "", of: str = "batch") -> str:
        *groups, last = self._paths.get(name, (name,))
        return of + "".join(f"[{key!r}]" for key in (*groups, last + suffix))

    def _program(self, loader: str, end: Sequence[str]) -> str:
        text = "\n".join([*self._setup(), call(f"batches = {loader}", [*self._options()]), *end])
        used = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
        return "\n".join([*(line for name, line in _IMPORTS.items() if name in used), "", text])

    def _setup(self) -> Iterator[str]:
        task, target = self._task, self._task.target
        yield call("data = dict", self._data)
        others = [*task.left_out, *(f.name for f in (target, *self._stored.static) if f)]
        if len(task.inputs) > _MOST_NAMED > len(others):
            yield call("others = ", [*map(repr, others)], "[]")
            yield "every = scitfds.info(**data).features"
            yield "names = [n for n in every if n not in others]"
        elif not self._is_picture:
            yield call("names = ", [repr(feature.name) for feature in task.inputs], "[]")
        if self._scaled:
            yield from self._scaling()
        if task.resizes:
            x, step = repr(self._x), f"transforms.ImageNetEval({_SIDE}, {_SIDE})"
            yield f"steps[{x}] = {step}" if self._scaled else f"steps = {{{x}: {step}}}"
        if target and task.kind == "names":
            yield from self._classes(target)
        if target and self._is_subset:
            yield self._column(target, self._split)

    def _classes(self, target: ShownFeature) -> Iterator[str]:
        """Those of all splits, so that each has one number everywhere."""
        absence, known = self._stored.absent.get(target.name), self._task.known
        split = "+".join(absence.present_in) if absence else "all"
        if target.num_classes:
            yield f"classes = np.arange({target.num_classes})"
            return
        if target.is_single:
            yield self._column(target, split)
        else:  # these may not fit in memory together
            yield call("source = scitfds.data_source", self._only(target, split))
            yield f"each = [np.unique({self._taken(target.name, of='one')}) for one in source]"
            yield "y = np.concatenate(each)"
        yield f"classes = np.unique({f'y[{known}]' if known else 'y'})"

    def _only(self, feature: ShownFeature, split: str) -> list[str]:
        return ["**data", f"split={split!r}", f"features={[feature.name]!r}"]

    def _column(self, feature: ShownFeature, split: str) -> str:
        column = call("y = scitfds.columns", self._only(feature, split))
        return f"{column}[{feature.name!r}]" + ("[:, 0]" if feature.shape else "")

    def _scaling(self) -> Iterator[str]:
        """By the statistics of the split, or of as much of it as is quick to read."""
        most = 10 ** int(math.log10(max(1, _SUMMED_BYTES // (self._stored.record_bytes + 4096))))
        split = repr(self._split)
        if self._shown.synthetic:  # the real one may be much larger
            yield f"total = scitfds.info(**data).splits[{split}]"
            split = "f" + repr(f"{self._split}[:{{min(total, {most})}}]")
        elif self._stored.sizes[self._split].num_examples > most:
            split = repr(f"{self._split}[:{most}]")
        which = "names" if self._scaled == ["*names"] else f"[{', '.join(self._scaled)}]"
        yield call(
            "figures = scitfds.statistics", ["**data", f"split={split}", f"features={which}"]
        )
        yield "steps = {\n    name: transforms.Standardize(one, missing=0)"
        yield "    for name, one in figures.items()\n}"

    def _options(self) -> Iterator[str]:
        task = self._task
        yield from ("**data", f"split={self._split!r}", f"batch_size={self._size}", "shuffle=True")
        yield f"features={[self._x, *([task.target.name] if task.target else [])]!r}"
        if self._is_stack:
            yield f"stack={{{self._x!r}: names}}"
        if task.resizes or self._scaled:
            yield "transforms=steps"
        keys = {task.inputs[0].name: self._x}
        if pads := [f"{keys.get(f.name, f.name)!r}: {self._pad(f)}" for f in self._padded]:
            yield call("padded=", pads, "{}").replace("\n", "\n    ")
        if self._is_subset:
            yield f"subset={task.known}"

    def _pad(self, feature: ShownFeature) -> str:
        if not (longest := self._shown.longest(feature)):
            return "scitfds.Pad()"
        each = [max(1, n) for n, fixed in zip(longest, feature.shape, strict=True) if fixed is None]
        return f"scitfds.Pad({tuple(each) if each[1:] else each[0]}, truncate=True)"
