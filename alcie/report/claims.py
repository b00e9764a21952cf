"""The thesis's statements beside its own tables, and beside the study at hand."""

import pandas as pd

from alcie.report.comparison import summarise
from alcie.report.drawing import (
    SERIES,
    Drawing,
    by_series,
    domain_name,
    exhibit,
    need,
    over_seeds,
    percent,
    pick,
    source,
)
from alcie.report.experiments import THESIS_STRATEGIES
from alcie.report.figures import disagree
from alcie.results import published
from alcie.results.loading import CELL, RUN, Results, thesis_results
from alcie.results.theme import model_name, strategy_name

_BENCHMARK_BLEU = 0.053  # what FACAD's own benchmark reaches


def _studies(results: Results, metric: str | None = None) -> dict[str, Results]:
    """The thesis, and the study at hand if it has measured the metric."""
    measured = results.runs and (metric is None or metric in results.metrics)
    return {"published": thesis_results(results.out)} | ({"measured": results} if measured else {})


def _sources(results: Results, data: pd.DataFrame) -> str:
    measured = pick(data, origin="measured")
    return published.SOURCE + (f" The rest: {source(results, measured)}" if len(measured) else "")


@exhibit("claims_1_summaries", "ACC and AF of BERTScore-F1: the thesis's text and its tables")
def check_summaries(results: Results) -> Drawing:
    """The printed summaries, recomputed."""
    text, parts = published.printed_text()["summaries"], []
    for origin, study in _studies(results, "bertscore_f1").items():
        means = pick(summarise(study, "bertscore_f1"), strategy=THESIS_STRATEGIES)
        parts.append(means[[*SERIES, "metric", "ACC", "AF"]].assign(origin=origin))
    data = pd.concat(parts, ignore_index=True)
    thesis, measured = parts[0], pick(data, origin="measured").set_index(SERIES)
    table = {
        ("", "Model"): thesis["model"].map(model_name),
        ("", "Strategy"): thesis["strategy"].map(strategy_name),
    }
    differences = []
    for value in ("ACC", "AF"):
        printed = pd.Series([text[value][m].get(s) for m, s in thesis[SERIES].to_numpy()], dtype=float)
        data[f"{value}_in_text"] = table[value, "Text"] = printed
        table[value, "Tables"] = thesis[value].map("{:.4f}".format)
        if len(measured):
            own = measured[value].reindex(pd.MultiIndex.from_frame(thesis[SERIES]))
            table[value, "Measured here"] = own.reset_index(drop=True)
        differences += [
            f"{model_name(row['model'])}, {strategy_name(row['strategy'])} ({value})"
            for row, number in zip(thesis.to_dict("records"), printed, strict=True)
            if disagree(number, row[value], value)
        ]
    note = f"Text and tables differ by more than rounding for: {'; '.join(differences) or 'none'}."
    claim = "The claim: the ACC and AF in sections 5.3.7 and 5.4.7 follow from the thesis's score tables."
    return Drawing(pd.DataFrame(table), data, note, _sources(results, data), claim=claim)


@exhibit("claims_2_columns", "The last column of the thesis's Table 5.11")
def check_columns(results: Results) -> Drawing:
    """The cells behind OFA's ACC with diversity sampling, beside BLIP-2's."""
    domains = published.printed_data()["domains"]
    cells = pick(published.printed_cells(), table="5.11", after_domain=domains[-1])
    scores = cells.pivot(index="test_domain", columns="model", values="score").loc[domains, ["ofa", "blip2"]]
    equal = scores["ofa"] == scores["blip2"]
    table = scores.rename(index=domain_name, columns=model_name).reset_index(names="Test domain")
    table["Equal"] = ["yes" if same else "no" for same in equal]
    note = (
        f"{equal.sum()} of the {len(equal)} OFA cells equal BLIP-2's, as a slip in copying would leave them."
    )
    claim = "The claim: the last column of Table 5.11 gives OFA's own final scores with diversity sampling."
    return Drawing(table, cells, note, published.SOURCE, claim=claim)


@exhibit("claims_3_transitions", "The share of BLEU-4 that a domain loses in the very next phase")
def check_transitions(results: Results) -> Drawing:
    """Whether the first transition is the steepest."""
    parts, tables, counts = [], [], []
    for origin, study in _studies(results, "bleu4").items():
        cells = pick(study.cells, metric="bleu4", strategy=THESIS_STRATEGIES[1:])
        later = cells[cells["phase"] - cells["position"] == 1]
        if later.empty:
            continue
        pairs = over_seeds(later, [*SERIES, "phase"], ["retention"])
        pairs["lost"] = 1 - pairs["retention"]
        parts.append(pairs[[*SERIES, "phase", "lost"]].assign(origin=origin))
        lost = pairs.pivot(index=SERIES, columns="phase", values="lost")
        lost = lost.loc[[series for series in study.series if series in lost.index]]
        steepest = lost.dropna().idxmax(axis=1)
        counts.append(f"{(steepest == 1).sum()} of {len(steepest)} {origin}")
        table = (
            lost.map(percent).add_prefix("Transition ").assign(Steepest=steepest.astype(str)).reset_index()
        )
        tables.append(
            by_series(table.assign(origin=origin), {}, Numbers="origin").join(table.drop(columns=SERIES))
        )
    data = pd.concat(parts).rename(columns={"phase": "transition"})
    note = f"Among complete rows, the first transition is the steepest in {' and '.join(counts)}."
    claim = (
        "The claim (section 5.4.6): with every memory, the steepest loss comes at the first transition. "
        "Transition n is what domain n loses while the next is learned."
    )
    return Drawing(pd.concat(tables), data, note, _sources(results, data), claim=claim)


@exhibit("claims_4_percentages", "Printed retention that the printed scores do not give")
def check_percentages(results: Results) -> Drawing:
    """Every printed percentage, against the range that the rounding of its two scores allows."""
    cells, keys = published.printed_cells(), [*SERIES, "metric", "test_domain"]
    fresh = cells[cells["after_domain"] == cells["test_domain"]][[*keys, "score"]]
    cells = cells.merge(fresh, on=keys, suffixes=("", "_fresh")).dropna(subset="printed_retention_pct")
    low = 100 * (cells["score"] - 0.0005) / (cells["score_fresh"] + 0.0005)
    high = 100 * (cells["score"] + 0.0005) / (cells["score_fresh"] - 0.0005)
    # One whole point, since a percentage may have been rounded or cut.
    off = cells[~cells["printed_retention_pct"].between(low - 1, high + 1)]
    table = by_series(
        off, {}, Table="table", After=CELL[0], Domain=CELL[1], Score="score", First="score_fresh"
    )
    table["Printed"] = (off["printed_retention_pct"] / 100).map(percent)
    table["Recomputed"] = (off["score"] / off["score_fresh"]).map(percent)
    note = f"{len(off)} of the {len(cells)} printed percentages. The rest are within one point."
    claim = "The claim: each printed percentage is its score over the score just after learning."
    return Drawing(table, off, note, published.SOURCE, claim=claim)


@exhibit("claims_5_floor", "BERTScore-F1 on the first domain at the end, with and without its floor")
def check_floor(results: Results) -> Drawing:
    """How much of semantic retention is what any caption scores."""
    values, parts = ["score", "floor", "retention", "adjusted_retention"], []
    for origin, study in _studies(results, "bertscore_f1").items():
        last = pick(study.cells, metric="bertscore_f1", position=0, phase=len(study.domains) - 1)
        last = pick(last, strategy=["none", "random"])
        parts += (
            [over_seeds(last, [*SERIES, "metric", *CELL], values).assign(origin=origin)] if len(last) else []
        )
    data = pd.concat(parts, ignore_index=True)
    names = ["Score", "Floor", "Retention", "Adjusted retention"]
    columns = dict(zip(names, zip(values, [".3f", ".3f", "z.0%", "z.0%"], strict=True), strict=True))
    note = (
        "The published rows' floor is bert-score's baseline for unrelated sentences (roberta-large). "
        "A measured floor is the score of real captions from other domains."
    )
    claim = (
        "The claim (section 5.4.8): high retention of BERTScore-F1 shows that meaning survives forgetting."
    )
    return Drawing(
        by_series(data, columns, Numbers="origin"), data, note, _sources(results, data), claim=claim
    )


@exhibit("claims_6_leakage", "BLEU-4 just after learning, and test captions seen in training")
def check_leakage(results: Results) -> Drawing:
    """The thesis's scores beside FACAD's own benchmark, and beside a split whose leakage is known."""
    rows = []
    for origin, study in _studies(results, "bleu4").items():
        cells = need(study.cells, metric="bleu4")
        fresh = cells[cells["phase"] == cells["position"]].groupby([*SERIES, "position"])["score"].mean()
        seen = pd.DataFrame(study.data["per_domain"].values()).get(
            "test_captions_seen", pd.Series(dtype=float)
        )
        rows += [(origin, m, fresh[m].min(), fresh[m].max(), seen.mean()) for m in study.models if m in fresh]
    data = pd.DataFrame(rows, columns=["origin", "model", "lowest", "highest", "test_captions_seen"])
    table = data.assign(model=data["model"].map(model_name), test_captions_seen=data.iloc[:, -1].map(percent))
    table.columns = ["Numbers", "Model", "Lowest", "Highest", "Test captions seen in training"]
    note = (
        f"The range is over domains and strategies. FACAD's own benchmark reaches a BLEU-4 of "
        f"{_BENCHMARK_BLEU}. The thesis's split is not public, so its share of seen captions is unknown."
    )
    claim = (
        "The claim, implied by the score tables: their BLEU-4 measures captions that training had not seen."
    )
    return Drawing(table, data, note, _sources(results, data), claim=claim)


@exhibit("claims_7_replay", "How rare replay is")
def check_replay(results: Results) -> Drawing:
    """Replayed samples of each earlier domain, for a hundred new samples."""
    text = published.printed_text()
    rate = 100 / text["replay"]["every"]
    rows = [{"origin": "published", "strategy": "random", "per_hundred_new": rate}]
    phases = results.gather("phases.csv")
    if len(phases):
        phases = phases.assign(earlier=phases["after_domain"].map(results.domains.index))
        phases = phases[(phases["earlier"] > 0) & (phases.groupby(RUN)["replayed"].transform("sum") > 0)]
        rates = (
            (100 * phases["replayed"] / phases["earlier"] / phases["samples"])
            .groupby(phases["strategy"])
            .mean()
        )
        rows += [
            {"origin": "measured", "strategy": strategy, "per_hundred_new": rates[strategy]}
            for strategy in results.strategies
            if strategy in rates
        ]
    data = pd.DataFrame(rows)
    table = data.assign(
        strategy=data["strategy"].map(strategy_name), per_hundred_new=data.iloc[:, -1].map("{:.2f}".format)
    )
    table.columns = ["Numbers", "Strategy", "Replays of each earlier domain per 100 new samples"]
    replays = text["per_domain"]["train"] * text["training"]["epochs"] / text["replay"]["every"]
    note = (
        f"At the rate of all the thesis's strategies, a phase replays {replays:,.0f} samples of each "
        f"earlier domain, from a buffer of {text['memory']['capacity']:,}."
    )
    claim = (
        "The claim (section 5.4.8): how samples are selected matters little, because meaning is kept anyway. "
        "But what is stored can matter only when it is replayed."
    )
    return Drawing(table, data, note, _sources(results, data), claim=claim)
