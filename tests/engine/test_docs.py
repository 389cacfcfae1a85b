import json
import re

from engine.document import setup
from engine.document.reference import layer_reference
from engine.layers.standard import LAYER_TYPES
from tests.engine.formats.exports import assert_exports_agree, one_layer
from tests.engine.layers.test_against_pytorch import case
from tests.engine.support.oracle import assert_layer_agrees
from tests.support.server import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def examples(name, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)


def test_the_tour_runs():
    names = {}
    for example in examples("engine.md"):
        exec(example, names)
    assert names["trainer"].epoch == 10


def test_the_new_layer_and_its_one_line_of_test_work(backend, monkeypatch):
    declaration, line = examples("new-layers.md")
    monkeypatch.setitem(LAYER_TYPES, "Softshrink", None)  # The catalogue is restored afterwards.
    exec(declaration, {"__name__": __name__})
    kind, inputs, config = eval(line, {"case": case}).values
    assert_layer_agrees(backend, LAYER_TYPES[kind](**config), inputs)
    graph, batches = one_layer(kind, inputs, config)
    assert_exports_agree(graph, batches=batches)
    assert "| `lambd` | `0.5` |" in layer_reference()


def test_the_example_model_is_sound():
    (example,) = examples("models.md", "json")
    assert setup(json.loads(example)).report.problems == []


def test_the_layer_reference_is_current():
    assert page("layers.md") == layer_reference(), "run scripts/layer-reference"


def anchors_in(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_to_a_file_and_its_heading():
    for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")
        ):
            target = path.parent / name if name else path
            assert target.exists(), f"{path.name} links to {name}"
            assert not anchor or anchor in anchors_in(target), f"{path.name} links to {name}#{anchor}"
