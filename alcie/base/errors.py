"""The errors that users are meant to see."""

import errno


class AlcieError(Exception):
    """Something the user can put right. The command line prints the message and exits with 2."""


class Damaged(AlcieError, ValueError):
    """A stored file that does not hold what was written."""

    def __str__(self) -> str:
        return "{} is damaged or cut short. {}".format(*self.args)


def require_gpu(device: str, found: bool) -> None:
    """Refuse `device: cuda` where there is none."""
    if device == "cuda" and not found:
        raise AlcieError("device is cuda, but torch finds no GPU")


def explain(error: BaseException) -> str | None:
    """One line on an error that the user can put right; None if it is a fault in a program."""
    if isinstance(error, AlcieError):
        return str(error)
    if not isinstance(error, OSError) or not error.strerror:
        return None
    where = f": {error.filename}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full{where}. What was finished is kept; free some space and repeat the command"
    return f"{error.strerror}{where}"
