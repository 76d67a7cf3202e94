"""The packaged datasets. An installed copy holds them here; a checkout has them at its top."""

from pathlib import Path

_checkout = Path(__file__).parents[2]
if (_checkout / "setup.py").is_file():
    __path__.append(str(_checkout / "datasets"))
