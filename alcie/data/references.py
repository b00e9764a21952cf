"""The earlier place of `split_references`."""

from alcie.data.cells import split_references

__all__ = ["split_references"]
