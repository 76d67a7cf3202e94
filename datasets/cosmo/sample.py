"""Synthetic universes in CosmoFlow's layout, from the Zel'dovich approximation.

Particles start on a grid and move along the gradient of a Gaussian potential. Omega_m and H_0 set
the turnover of its power spectrum, N_spec its tilt and sigma_8 its amplitude; Omega_m also sets
how fast it grows between redshifts.
"""

from pathlib import Path

import h5py
import numpy as np

from scitfds.formats.hdf5.files import SYNTHETIC_ATTRIBUTE
from scitfds.support.console import progress

_NAMES = (b"Omega_m", b"sigma_8", b"N_spec", b"H_0")
_CENTRES = np.array([0.3, 0.8, 0.96, 70.0])
_SPREAD = 0.3
_REDSHIFTS = (0.0, 0.5, 1.5, 3.0)
_VOXEL_MPC = 4.0


def write_sample(out: Path, *, count: int = 10, size: int = 128, seed: int = 0) -> None:
    """Writes `count` universes of side `size`."""
    folder = out / "synthetic"
    folder.mkdir(parents=True, exist_ok=True)
    with progress("Simulating", count, "universes") as bar:
        for number in range(count):
            rng = np.random.default_rng([seed, number])
            unit = rng.uniform(-1, 1, 4)
            physical = _CENTRES * (1 + _SPREAD * unit)
            with h5py.File(folder / f"univ_synthetic_{seed}_{number}.hdf5", "w") as file:
                file.attrs[SYNTHETIC_ATTRIBUTE] = True
                file["full"] = _particle_counts(size, rng, *physical)
                file["unitPar"], file["physPar"] = unit, physical
                file["namePar"], file["redshifts"] = np.array(_NAMES), np.array(_REDSHIFTS)
            bar.update()


def _particle_counts(
    size: int, rng: np.random.Generator, omega: float, sigma_8: float, tilt: float, hubble: float
) -> np.ndarray:
    shape = (size,) * 3
    full, half = (2 * np.pi * f(size, _VOXEL_MPC) for f in (np.fft.fftfreq, np.fft.rfftfreq))
    waves = np.meshgrid(*(f.astype("f4") for f in (full, full, half)), indexing="ij", sparse=True)
    squared = waves[0] ** 2 + waves[1] ** 2 + waves[2] ** 2
    squared[0, 0, 0] = np.inf  # no mean displacement
    h = hubble / 100
    power = _power(np.sqrt(np.minimum(squared, 1e6)), omega, h, tilt)
    power *= float(sigma_8**2 / _variance(8 / h, omega, h, tilt))
    noise = np.fft.rfftn(rng.standard_normal(shape, "f4"))
    potential = noise * (np.sqrt(power / _VOXEL_MPC**3) / squared).astype("f4")
    moves = [np.fft.irfftn(1j * wave * potential, shape, (0, 1, 2)) / _VOXEL_MPC for wave in waves]
    starts = np.indices(shape, sparse=True)
    counts = np.empty((*shape, len(_REDSHIFTS)), np.int16)
    for channel, redshift in enumerate(_REDSHIFTS):
        growth = float(_growth(redshift, omega) / _growth(0, omega))
        cells = [
            np.rint(growth * move).astype(np.int32) + start
            for start, move in zip(starts, moves, strict=True)
        ]
        flat = np.ravel_multi_index(cells, shape, mode="wrap").reshape(-1)
        counts[..., channel] = np.bincount(flat, minlength=size**3).reshape(shape)
    return counts


def _power(k: np.ndarray, omega: float, h: float, tilt: float) -> np.ndarray:
    """An unnormalised spectrum with the BBKS transfer function; k in 1/Mpc."""
    q = k / float(omega * h**2)
    damping = 1 + 3.89 * q + (16.1 * q) ** 2 + (5.46 * q) ** 3 + (6.71 * q) ** 4
    return k ** float(tilt) * (np.log1p(2.34 * q) / (2.34 * q)) ** 2 / np.sqrt(damping)


def _variance(radius: float, omega: float, h: float, tilt: float) -> float:
    """The variance of that spectrum in spheres of a radius in Mpc."""
    k, step = np.exp(logs := np.linspace(-8, 3, 2000)), logs[1] - logs[0]
    x = k * radius
    window = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    return float(np.sum(k**3 * _power(k, omega, h, tilt) * window**2) * step / (2 * np.pi**2))


def _growth(redshift: float, omega: float) -> float:
    """The linear growth factor of a flat universe, by the usual fitting formula."""
    matter = omega * (1 + redshift) ** 3 / (omega * (1 + redshift) ** 3 + 1 - omega)
    vacuum = 1 - matter
    fit = matter ** (4 / 7) - vacuum + (1 + matter / 2) * (1 + vacuum / 70)
    return 2.5 * matter / fit / (1 + redshift)
