"""The errors that users are shown without a traceback."""


class EdgeDepthError(Exception):
    """Something the user can put right. The message names the cause, then the cure."""

    exit_status = 2


class DriftError(EdgeDepthError):
    """A reduced-precision model strays too far from its FP32 original."""

    exit_status = 3


def check_format(what: object, version: float, newest: int, error: type[EdgeDepthError] = EdgeDepthError) -> None:
    """Refuses what a later release stored."""
    if version > newest:
        raise error(f"{what} has format {version}; this release reads up to {newest}.\nUpgrade edge-depth.")
