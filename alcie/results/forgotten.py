"""What a study forgot with no memory, and what its best strategy kept, in a few lines for a terminal."""

from collections.abc import Iterator

from alcie.results.comparing import leader
from alcie.results.loading import JOINT, Results
from alcie.results.tables import lead, over_seeds, pick
from alcie.results.theme import metric_name, strategy_name


def _example(results: Results, model: str, best: str) -> Iterator[str]:
    """The test image of the first domain with the lowest id, on the lowest seed that both strategies have."""
    first, last = results.domains[0], results.domains[-1]
    moments = {
        f"Just after learning {first}": ("none", first),
        f"After {last}, with no memory": ("none", last),
        f"After {last}, with {strategy_name(best)}": (best, last),
    }
    if (captions := results.gather("captions.csv")).empty:
        return
    captions = pick(captions, model=model, split="test", test_domain=first)
    rows = captions.pivot(
        index=["seed", "id", "reference"], columns=["strategy", "after_domain"], values="caption"
    )
    if len(rows := rows.reindex(columns=list(moments.values())).dropna()):
        texts = {"The reference": rows.index[0][-1], **dict(zip(moments, rows.iloc[0], strict=True))}
        yield f"Its captions of one test image of {first}:"
        for moment, text in texts.items():
            yield f"  {moment:{max(map(len, texts))}}  {' '.join(text.split())}"


def forgotten_text(results: Results) -> str:
    """A paragraph for each model that learned several domains both with no memory and in some other way."""
    results, paragraphs = results.of_order(), []
    for model in results.models:
        runs = pick(results.summaries, model=model, metric=lead(results)).dropna(subset=["now", "then"])
        runs = runs[runs["seed"].isin(pick(runs, strategy="none")["seed"])]
        if best := leader(runs[~runs["strategy"].isin(["none", JOINT])], "now"):
            shared = pick(runs, strategy=["none", best], seed=list(pick(runs, strategy=best)["seed"]))
            means = over_seeds(shared, ["strategy"], ["then", "now"]).set_index("strategy")
            lines = [
                f"{results.model_name(model)}: mean test {metric_name(lead(results))} on the earlier domains "
                f"[{results.origin}]",
                f"With no memory it went from {means['then']['none']:.3f}, just after learning each, to "
                f"{means['now']['none']:.3f} at the end. With {strategy_name(best)} it ended at "
                f"{means['now'][best]:.3f}.",
            ]
            paragraphs.append("\n".join([*lines, *_example(results, model, best)]))
    return "\n\n".join(paragraphs)
