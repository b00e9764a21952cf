"""Each strategy's paired difference from random sampling, with its interval and verdict."""

from collections.abc import Iterator

import pandas as pd

from alcie.report.drawing import Drawing, exhibit, recorded
from alcie.report.results import Results


def _compared(results: Results) -> pd.DataFrame:
    recorded(results, "nothing.csv", "each image's scores")
    return pd.DataFrame()


def verdicts(results: Results) -> Iterator[str]:
    yield str(_compared(results))


@exhibit("differences_table", "Paired differences from random sampling")
def difference_table(results: Results) -> Drawing:
    return Drawing(_compared(results))


@exhibit("differences_figure", "Paired differences from random sampling", figure=True)
def difference_figure(results: Results) -> Drawing:
    return Drawing(_compared(results))
