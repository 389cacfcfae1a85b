"""A document's text never becomes code, in LLVM, CUDA or Python."""

import json

import pytest

from app.cli.plan import plan
from engine.document import catalogue, setup
from engine.errors import EngineError
from engine.formats.pytorch import pytorch_source
from tests.engine.formats.exports import one_layer
from tests.engine.layers.test_against_pytorch import CASES, LOSS_CASES
from tests.support.data import chain, layer

CODE = '"""\');\nMARK() # */ {0}'


def document(port="x", dense="fc", block="Block", use="body", arg="width", weight="W"):
    inside = [layer(port, "Input"), layer(dense, "Linear", out_features=f"${arg}")]
    head = layer(dense, "Linear", out_features=3) | {"param_names": {"weight": weight}}
    return chain(layer(port, "Input", shape=[4]), layer(use, block, **{arg: 5}), head) | {
        "blocks": {block: {"args": {arg: 2}, "layers": inside}}
    }


@pytest.mark.parametrize("place", ["port", "dense", "block", "use", "arg", "weight"])
@pytest.mark.parametrize("name", [CODE, "a\n", "a b", "a'", "../a", "\uff41"])
def test_a_name_is_plain_or_refused(place, name):
    with pytest.raises(EngineError, match="The model has a problem"):
        pytorch_source(document(**{place: name}))


@pytest.mark.parametrize("kind", catalogue(), ids=lambda kind: kind["type"])
def test_no_setting_takes_free_text(kind):
    graph, _ = one_layer(*next(each.values for each in CASES + LOSS_CASES if each.values[0] == kind["type"]))
    ends = {}
    if any(each.values[0] == kind["type"] for each in LOSS_CASES):  # No output may depend on these.
        graph["layers"][-1]["inputs"] = graph["layers"][-1]["inputs"][: kind["max_inputs"]]
        ends = {"outputs": ["in0"]}
    assert setup(graph | ends).report.valid
    *others, last = graph["layers"][:1] if kind["type"] == "Input" else graph["layers"]
    for key in kind["config"]["properties"]:
        for value in (CODE, [CODE], [CODE, CODE], "$text"):
            changed = last | {"config": last["config"] | {key: value}}
            report = setup(chain(*others, changed) | ends | {"args": {"text": CODE}}).report
            assert not report.valid, key
            assert last["name"] in {problem.layer for problem in report.problems}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_kernel_sources_hold_no_name(device, tmp_path, capsys):
    names = {place: f"MARK{place}" for place in ("port", "dense", "block", "use", "arg", "weight")}
    (tmp_path / "model.json").write_text(json.dumps(document(**names)))
    plan(str(tmp_path / "model.json"), device, "fp32", 8, tmp_path / "out")
    assert "MARKdense" in capsys.readouterr().out
    sources = [path.read_text() for path in (tmp_path / "out").iterdir()]
    assert sources
    assert not any("MARK" in source for source in sources)
