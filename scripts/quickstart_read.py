"""The last step of scripts/quickstart: loads the sample universes and times it."""

import time
from typing import Any

import tensorflow_datasets as tfds

import scitfds


def cubes_per_second(batches: Any) -> float:
    iterator = iter(batches)
    next(iterator)
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < 2:
        count += len(next(iterator)["cube"])
    return count / elapsed


def main() -> None:
    uncached = tfds.ReadConfig(try_autocache=False)
    train, info = tfds.load("cosmo_universe", split="train", with_info=True, read_config=uncached)
    print("\ntfds.load('cosmo_universe', split='train')")
    print(" ", info.description.splitlines()[0])
    print("  cubes:", ", ".join(f"{n} {split.num_examples}" for n, split in info.splits.items()))
    for name, value in next(iter(tfds.as_numpy(train))).items():
        print(f"  {name}:", f"{value.dtype} {value.shape}" if name == "cube" else value)
    print(f"  {cubes_per_second(train.repeat().batch(4)):.0f} cubes/s")
    log = {"cube": scitfds.transforms.Log1p()}
    batches = scitfds.load(
        "cosmo_universe", batch_size=4, shuffle=True, epochs=None, transforms=log
    )
    print("\nscitfds.load('cosmo_universe', batch_size=4, shuffle=True, transforms=log)")
    print(f"  {cubes_per_second(batches):.0f} cubes/s, shuffled, CRC-checked, as log(x + 1)")


if __name__ == "__main__":
    main()
