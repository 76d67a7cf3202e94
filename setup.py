"""Packaging. `datasets/` and `checksums/` are top-level folders that ship inside the package."""

import re
import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent


class BuildWithDatasets(build_py):
    # A `package_dir` mapping would break mypy, and a top-level `datasets` package would
    # shadow Hugging Face's, so the folders are copied at build time.
    def run(self):
        super().run()
        if getattr(self, "editable_mode", False):
            return
        for folder in ("datasets", "checksums"):
            shutil.copytree(
                ROOT / folder,
                Path(self.build_lib, "scitfds", folder),
                dirs_exist_ok=True,
                ignore=shutil.ignore_patterns("__pycache__"),
            )


setup(
    name="scitfds",
    version=re.search(r'__version__ = "(.+)"', (ROOT / "scitfds/__init__.py").read_text())[1],
    description="Exact, fast TensorFlow Datasets from scientific HDF5 files",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11",
    packages=find_packages(include=["scitfds", "scitfds.*"]),
    package_data={"scitfds": ["py.typed", "__init__.pyi"], "scitfds.catalog": ["templates/*"]},
    cmdclass={"build_py": BuildWithDatasets},
    entry_points={"console_scripts": ["scitfds = scitfds.cli.main:main"]},
    install_requires=[
        *re.findall(r"^\w.*", (ROOT / "requirements-reader.txt").read_text(), re.MULTILINE),
        "tensorflow>=2.18",
        # tfds_private.py leans on this series' internals.
        "tensorflow-datasets>=4.9.10,<4.10",
        "chardet>=7.8",
        "h5py>=3.13",
        "hdf5plugin>=5",
        "jinja2>=3.1",
        "matplotlib>=3.9",
        "psutil>=5.9.4",
        # Earlier ones take a null among lists of a fixed size for damage.
        "pyarrow>=26",
        "requests>=2.33",
        "tqdm>=4.66",
        # The `tfds` command needs these three to start, and TFDS does not declare them.
        "apache-beam>=2.79",
        "importlib-resources>=6",
        "mlcroissant>=1.1.1",
    ],
    extras_require={
        # The peers of scripts/benchmark, which leaves out any that is not installed.
        "benchmark": [
            "blosc2",
            "grain",
            "litdata",
            "nvidia-dali-cuda120",
            "pylance",
            "torch>=2.6",
            "xbatcher",
            "zarr>=3.1.1",
        ],
        "cluster": ["distributed>=2024.9"],
        "fits": ["astropy>=7.0.2"],
        "nifti": ["nibabel>=5.2"],
        # netCDF-3, and MATLAB before 7.3.
        "scipy": ["scipy>=1.15"],
        # tifffile leaves LZW, JPEG and the predictor for floats to imagecodecs.
        "tiff": ["imagecodecs>=2024.9.22", "tifffile>=2024.9.20"],
        "torch": ["torch>=2.6"],
        "zarr": ["zarr>=3.1.1"],
        "test": [
            "anndata",
            "astropy",
            "build",
            "distributed",
            "grain",
            "grimp",
            "hypothesis",
            "imagecodecs",
            "import-linter",
            "jax",
            "lightning",
            "markdown-it-py",
            "mypy",
            "netCDF4",
            "nibabel",
            "pandas>=3.1",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "setuptools>=70.1",
            "tables",
            "tifffile",
            "torch==2.13.0",
            "uv",
            "xarray",
            "zarr>=3.1.1",
        ],
    },
)
