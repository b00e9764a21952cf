"""The one exception that users are meant to see."""


class AlcieError(Exception):
    """Something the user can put right. The command line prints the message and exits with 2."""
