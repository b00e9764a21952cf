"""Does selection beat random? The answer in one sentence and one figure."""

import pandas as pd

from alcie.report import confirmatory, differences
from alcie.report.drawing import Drawing, data_source, exhibit, listed
from alcie.report.pairs import Question, declaration, forest
from alcie.results.loading import Results
from alcie.results.theme import in_order, model_name, strategy_name

_SELECTIONS = ("uncertainty", "diversity", "hybrid")
_TITLE = "Does selection beat random?"


def _compared(results: Results) -> tuple[pd.DataFrame, str]:
    """The declared comparisons; or else the thesis's selections; or else whatever the study has."""
    if declared := declaration(results):
        return confirmatory.decided(results, declared)
    return differences.explored(results, [label for label in _SELECTIONS if label in results.strategies])


def _names(compared: pd.DataFrame, chosen: pd.Series) -> str:
    """The chosen rows' strategies, by model if there are several."""
    groups = compared[chosen].groupby("model", sort=False)["strategy"]
    names = {str(model): listed(labels.map(strategy_name).unique()) for model, labels in groups}
    if compared["model"].nunique() == 1:
        return "".join(names.values())
    return ", and ".join(f"{own} on {model_name(model)}" for model, own in names.items())


def _clauses(compared: pd.DataFrame, margin: float) -> str:
    better, worse = (compared["verdict"] == verdict for verdict in ("better", "worse"))
    clauses = [f"{_names(compared, better) or 'none'} to be better"]
    clauses += [f"{_names(compared, worse)} to be worse"] if worse.any() else []
    ruled_out = compared["gain_ruled_out"]
    whom = "all" if ruled_out.all() else _names(compared, ruled_out) or "none"
    return f"{', and '.join(clauses)}; a gain of {margin:g} is ruled out for {whom}"


def _sentence(results: Results, compared: pd.DataFrame) -> str:
    question = Question.of(declared := declaration(results))
    baseline, names = strategy_name(question.baseline), map(strategy_name, in_order(compared["strategy"]))
    if declared:
        return (
            f"Against {baseline}, by {question.measure} over {len(declared.seeds)} seeds, the declared tests of "
            f"{listed(names)} show {_clauses(compared, question.margin)}."
        )
    compared = compared[compared["baseline"] == question.baseline]
    pairs = compared["seeds"].sum()
    count = (
        f"Exploratory: by {question.measure}, {listed(names)} ended below {baseline} in "
        f"{compared['seeds_lower'].sum()} of {pairs} {'pairs' if pairs > 1 else 'pair'} of runs"
    )
    if (compared["seeds"] == 1).all():
        return f"{count}, but one seed decides nothing."
    return f"{count}, and uncorrected intervals show {_clauses(compared, question.margin)}."


def answer(results: Results) -> str:
    """The sentence. Raises `Unavailable` where the study has nothing to compare."""
    if (declared := declaration(results)) and (reason := confirmatory.waiting(results, declared)):
        return f"There is no verdict yet: {reason}."
    return _sentence(results, _compared(results)[0])


@exhibit("answer_text", _TITLE)
def answer_note(results: Results) -> Drawing:
    """The sentence alone."""
    return Drawing(answer(results), source=data_source(results))


@exhibit("answer", _TITLE, figure=True)
def answer_figure(results: Results) -> Drawing:
    """The differences behind the sentence, which opens its legend."""
    (compared, runs), question = _compared(results), Question.of(declared := declaration(results))
    method = confirmatory.method(declared) if declared else differences.method(compared, question)
    note = f"{_sentence(results, compared)} The dashed line is a gain of {question.margin:g}. {method}"
    return Drawing(forest(compared, question), compared, note, runs)
