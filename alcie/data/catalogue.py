"""The earlier name of `alcie.data.source.Source`."""

from alcie.data.source import Source as Catalogue

__all__ = ["Catalogue"]
