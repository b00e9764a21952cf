"""From a catalogue in any known layout to one table of images, captions, domains and splits."""

from alcie.data.dataset import Dataset, load_dataset
from alcie.data.images import open_image
from alcie.data.settings import Columns, Data
from alcie.data.splits import SPLITS

__all__ = ["SPLITS", "Columns", "Data", "Dataset", "load_dataset", "open_image"]
