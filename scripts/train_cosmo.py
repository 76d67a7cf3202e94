"""Trains a small 3D network to tell a universe's parameters from its dark matter.

Without --data_dir it first simulates and builds synthetic universes in a temporary folder.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

import scitfds
from scitfds.cli.main import main as command

NAME = "cosmo_universe/small"


def build_sample(folder: Path) -> str:
    source, data_dir = str(folder / "universes"), str(folder / "data")
    config = json.dumps({"name": "small", "cube_size": 32})
    command(["sample", "cosmo_universe", "--out", source, "--count", "400", "--size", "32"])
    command(["build", "cosmo", "--manual_dir", source, "--data_dir", data_dir, "--config", config])
    return data_dir


def network() -> keras.Model:
    layers = keras.layers
    return keras.Sequential(
        [
            layers.Conv3D(16, 2, strides=2, activation="relu"),
            layers.Conv3D(16, 2, strides=2, activation="relu"),
            layers.GlobalAveragePooling3D(),
            layers.BatchNormalization(momentum=0.8),
            layers.Dense(4),
        ]
    )


def train(name: str, data_dir: str, epochs: int) -> tuple[float, float]:
    """The network's squared error on held-out universes, and that of predicting the mean."""
    keras.utils.set_random_seed(0)
    log = {"cube": scitfds.transforms.Log1p()}
    common: dict[str, Any] = {
        "data_dir": data_dir,
        "batch_size": 32,
        "as_supervised": True,
        "transforms": log,
    }
    batches = scitfds.load(
        name, "train", shuffle=True, epochs=epochs, drop_remainder=True, **common
    )
    steps = len(batches) // epochs
    model = network()
    model.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.01, len(batches))), "mse"
    )
    model.fit(batches, epochs=epochs, steps_per_epoch=steps, shuffle=False, verbose=2)

    def targets(split: str) -> np.ndarray:
        only = scitfds.load(name, split, data_dir=data_dir, batch_size=32, features=["unit_params"])
        return np.concatenate([batch["unit_params"] for batch in only])

    error = model.evaluate(scitfds.load(name, "validation+test", **common), verbose=0)
    return error, float(np.mean((targets("validation+test") - targets("train").mean(axis=0)) ** 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default=NAME, help=f"default: {NAME}")
    parser.add_argument("--data_dir", "--data-dir", help="where that dataset is built")
    parser.add_argument("--epochs", type=int, default=15)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data_dir = args.data_dir or build_sample(Path(folder))
        error, baseline = train(args.name, data_dir, args.epochs)
    print(f"Held-out mean squared error: network {error:.3f}, predicting the mean {baseline:.3f}")


if __name__ == "__main__":
    main()
