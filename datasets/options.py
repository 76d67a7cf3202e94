"""What the configs of the datasets share."""

from scitfds.errors import UsageError


def require(config: object, option: str, valid: bool, wanted: str) -> None:
    if not valid:
        raise UsageError(f"{option} must be {wanted}, not {getattr(config, option)!r}.")
