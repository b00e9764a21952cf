"""From a catalogue in any known layout to one table of images, captions, domains and splits."""

from alcie.config.data import Columns, Data
from alcie.data.cells import split_references
from alcie.data.dataset import Dataset, load_dataset
from alcie.data.images import open_image
from alcie.data.outputs import describe, export, log_reading, save
from alcie.data.splits import SPLITS
from alcie.data.tables import read_table

__all__ = [
    "SPLITS",
    "Columns",
    "Data",
    "Dataset",
    "describe",
    "export",
    "load_dataset",
    "log_reading",
    "open_image",
    "read_table",
    "save",
    "split_references",
]
