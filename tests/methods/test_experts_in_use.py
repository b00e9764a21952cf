"""A finished run of experts: captioning with it, teaching it, removing a domain, and exporting it."""

import runpy

import pytest
import torch
from tiny_checkpoints import write_clip
from tiny_vlms import write_siglip, write_vlm

import alcie
from alcie import AlcieError
from alcie.base.files import read_csv, read_json
from alcie.catalogue.exporting import export
from alcie.catalogue.forgetting import forget
from alcie.methods import router
from alcie.models.hf.export import save_router
from alcie.models.weights import read_tensors

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def experts(toy, tmp_path_factory):
    return alcie.run(toy("experts", out=tmp_path_factory.mktemp("experts"))) / "runs/toy-experts-42"


def held_out(run):
    """The test images, with the captions that the run gave them at its end."""
    last = read_csv(run / "phases.csv")["after_domain"].iat[-1]
    captions = read_csv(run / "captions.csv")
    captions = captions[(captions["split"] == "test") & (captions["after_domain"] == last)]
    images = read_csv(run / "held.csv").set_index("id")["image"]
    return [run / images[name] for name in captions["id"]], captions["caption"].tolist()


def changed(before, after):
    """The experts and router sums that differ between two runs."""
    old, new = (read_tensors(run / "method.safetensors") for run in (before, after))
    same = {key for key in old.keys() & new.keys() if torch.equal(old[key], new[key])}
    return {
        "/".join(key.split("/")[1:3]) for key in (old.keys() | new.keys()) - same if "/origins/" not in key
    }


def test_new_images_are_routed_as_the_runs_own_were(experts):
    images, captions = held_out(experts)
    assert alcie.caption(experts, images, trust_code=True) == captions and len(set(captions)) == 3


def test_teaching_and_forgetting_touch_only_their_own_domains(experts, swatches, tmp_path):
    more = swatches(tmp_path / "more", ["red", "green", "yellow"], shades=range(1, 12, 2))
    alcie.learn(experts, more, out=(taught := tmp_path / "taught"), trust_code=True)
    grown = {f"{part}/{domain}" for part in ("expert", "router") for domain in ("red", "green", "yellow")}
    assert changed(experts, taught) == grown

    forget(taught, " Red", left := tmp_path / "left", trust_code=True)
    assert changed(taught, left) == {"expert/red", "router/red"}
    manifest, held = read_json(left / "manifest.json"), read_csv(left / "held.csv")
    assert manifest["data"]["domains"] == ["green", "blue/navy", "yellow"]
    assert [*manifest["updates"].values()] == [["green"]]
    assert not [path.name for path in left.glob("*.csv") if ",red," in path.read_text()]
    assert {f"held/{path.name}" for path in (left / "held").iterdir()} == set(held["image"]) - {""}
    images, captions = held_out(left)
    assert alcie.caption(left, images, trust_code=True) == captions


def test_forgetting_the_last_domain_leaves_none_of_its_weights(experts, tmp_path):
    forget(experts, "blue/navy", left := tmp_path / "left", trust_code=True)
    kept = read_tensors(experts / "method.safetensors")
    assert torch.equal(
        read_tensors(left / "model.safetensors")["head.bias"], kept["kept/expert/green/head.bias"]
    )
    assert held_out(left)[1] == held_out(experts)[1][:2]
    for domain, out, cause in (
        ("blue/navy", "other", "only red, green"),
        ("red", "left", "holds another run"),
    ):
        with pytest.raises(AlcieError, match=cause):
            forget(left, domain, tmp_path / out, trust_code=True)


def test_an_export_routes_and_captions_as_the_run_does(toy, tmp_path):
    model = {"checkpoint": str(write_vlm(tmp_path / "model", "smolvlm")), "lora": {"rank": 2}}
    given = {"models": {"hf": model}, "data__order": ["red", "green"], "decoding__max_new_tokens": 4}
    run = alcie.run(toy("experts", out=tmp_path / "out", **given)) / "runs/hf-experts-42"
    images, captions = held_out(run)
    script = runpy.run_path(str(export(run, tmp_path / "export") / "caption.py"))
    assert script["captions"](images) == [" ".join(text.split()) for text in captions]
    assert captions[0] != captions[1]


@pytest.mark.parametrize(
    ("kind", "write"), [("small", None), ("openclip", write_clip), ("transformers", write_siglip)]
)
def test_an_exported_router_sees_the_embedding_that_it_was_fitted_to(toy, tmp_path, kind, write):
    embedder = {"embedder": {"kind": kind, "clip": str(write(tmp_path / "clip"))}} if write else {}
    run = alcie.start(toy("experts", cache=None, **embedder))
    rows = run.samples.rows(run.domains, "test")
    own = run.samples.embeddings.of_images(rows)
    solved = router.solve([router.moments(own[at : at + 1]) for at in range(3)], 1e-3)
    save_router(run.settings.embedder, list(run.domains), solved, tmp_path)
    script, paths = runpy.run_path(str(tmp_path / "caption.py")), run.dataset.table["image"][rows]
    seen = torch.stack([script["embed"](script["Image"].open(path)) for path in paths])
    torch.testing.assert_close(seen, torch.from_numpy(own), atol=1e-4, rtol=1e-3)
    assert [script["route"](path) for path in paths] == router.choose(solved, own).tolist()
