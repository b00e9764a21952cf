"""What notebook 15 says of storage, work and malformed captions; and 13 to 15 on studies of one strategy."""

import pytest
from drawing import draw
from report.simulated import write_study

from alcie import load_results
from alcie.base.files import read_csv, read_json, write_csv, write_json
from alcie.base.timing import Now, recording, timed
from alcie.results.costs import costs
from alcie.results.loading import FIGURES

MACHINE = {"processor": "One make", "device": "cpu", "threads": 1}


def name_machine(study, runs="*"):
    """Give simulated runs a machine, and 10 s of validation. Those that replay then take 1.25 times as long."""
    for run in study.glob(f"runs/{runs}"):
        seconds = read_json(run / "timings.json") | {"validation": 10.0}
        write_json(run / "timings.json", seconds)
        write_json(run / "machines.json", [MACHINE | {"cpu_seconds": seconds}])
    return study


def test_work_is_counted_in_samples_and_an_unnamed_machine_gets_no_time(tmp_path):
    (cost,) = draw(write_study(tmp_path, ["none", "random"]), "15", only="cost").values()
    rows = cost.data[["strategy", "steps", "samples", "replayed", "trained", "training_time"]]
    assert rows.to_numpy().tolist() == [["none", 15, 120, 0, 120, 10], ["random", 15, 120, 15, 135, 15]]
    assert "times no memory" not in cost.text and "No time is compared" in cost.note


def test_a_ratio_is_of_the_seeds_on_which_it_holds(tmp_path):
    name_machine(write_study(tmp_path, ["none", "random"]), "*-2")
    (tmp_path / "runs/blip2-random-1/timings.json").unlink()
    drawn = draw(tmp_path, "15", only="cost")
    row = drawn["cost"].data.set_index("strategy").loc["random"]
    assert row[["seeds", "timed_seeds", "compared_seeds", "relative"]].tolist() == [2, 1, 1, 1.25]
    assert "only on the seeds" in drawn["cost"].note
    assert "One make, threads: 1" in drawn["cost_by_part"].text
    assert drawn["cost_by_part"].source.endswith(": seed 2.")


def test_entropy_that_a_strategy_never_read_is_not_in_its_ratio(tmp_path):
    path = (
        name_machine(write_study(tmp_path, ["none", "random"], seeds=[1]))
        / "runs/blip2-random-1/machines.json"
    )
    (machine,) = read_json(path)
    machine["cpu_seconds"]["entropy"] = 5.0
    write_json(path, [machine])
    assert costs(load_results(tmp_path))["relative"].tolist() == [1, 1.25]


def test_the_measured_diversity_is_not_said_to_train_faster_than_no_memory():
    runs = costs(load_results(FIGURES / "confirm"))
    assert len(runs) > 50 and runs["relative"].isna().all()


def test_cpu_seconds_go_to_their_machine_and_earlier_seconds_to_an_unnamed_one(monkeypatch):
    readings, seconds, machines = iter(range(9)), {"training": 7.0}, []
    monkeypatch.setattr("alcie.base.timing.time.process_time", lambda: next(readings))
    for machine in (MACHINE, MACHINE | {"threads": 2}, MACHINE):
        with recording(seconds, Now, machines, machine), timed("training"):
            pass
    assert [(own["processor"], own["cpu_seconds"]) for own in machines] == [
        (None, {}),
        ("One make", {"training": 2}),
        ("One make", {"training": 1}),
    ]


def test_figure_5_5_comes_from_the_recorded_buffers(tmp_path):
    points = draw(write_study(tmp_path), "15", only="figure_5_5")["figure_5_5"].data
    assert list(points["megabytes"]) == pytest.approx([12 * 0.005, 36 * 0.005])
    assert list(points["retention"]) == pytest.approx([0.415 / 0.615, 0.455 / 0.615])


def test_the_published_figure_5_5_gives_the_percentages_of_section_5_4_2():
    points = draw(FIGURES / "published", "15", only="figure_5_5")["figure_5_5"].data.query(
        "metric == 'bleu4'"
    )
    expected = {2950: 0.39, 17680: 0.46, 2470: 0.35, 14760: 0.36}
    assert dict(zip(points["megabytes"].round(), points["retention"].round(2), strict=True)) == expected


def test_faults_are_averaged_over_the_phases_and_an_uncounted_one_is_not_zero(tmp_path):
    path = write_study(tmp_path, ["none", "random"], seeds=[1]) / "runs/blip2-none-1/phases.csv"
    write_csv(path, read_csv(path).assign(truncated=[0, 0, 0.6], empty=0.25))
    (tmp_path / "runs/blip2-random-1/captions.csv").unlink()
    lines = draw(tmp_path, "15", only="caption_faults")["caption_faults"].text.splitlines()
    assert [line.split()[-3:] for line in lines[2:4]] == [["20.0%", "10.0%", "25.0%"], ["0.0%", "10.0%", "–"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "domains", "more"),
    [
        ("none", ["bags", "tops"], {"scorecard", "retention_against_time"}),
        (
            "experts",
            ["bags", "tops"],
            {"scorecard", "retention_against_time", "methods_table", "methods_costs", "methods_figure"},
        ),
        ("joint", ["bags", "tops"], set()),
        ("random", ["hats"], set()),
    ],
)
def test_a_study_of_one_strategy_draws_what_it_can(strategy, domains, more, tmp_path):
    name_machine(write_study(tmp_path, [strategy], seeds=[1], domains=domains))
    if strategy == "experts":  # It stores nothing, as no memory does.
        (run,) = tmp_path.glob("runs/*")
        manifest = read_json(run / "manifest.json")
        manifest["parameters"]["method"] = "experts"
        write_json(run / "manifest.json", manifest)
        write_csv(run / "buffer.csv", read_csv(run / "buffer.csv")[:0])
        write_csv(
            run / "phases.csv", read_csv(run / "phases.csv").assign(buffer_size=0, buffer_bytes=0, replayed=0)
        )
    drawn = {
        name for name, found in draw(tmp_path, ("13", "14", "15")).items() if found.kind != "unavailable"
    }
    assert drawn == {"cost", "cost_by_part", "caption_faults", *more}
