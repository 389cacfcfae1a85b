"""These routes list what the server offers, and check a model document against it."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import Field

from app import __version__
from app.api.common import Bench, Page, PageQuery, Paging, Reply, router_for
from app.api.reports import Report
from app.common.schema import Strict
from app.jobs.preview import Start, recipe_with_data, report_with_data
from app.jobs.spec import Args, BatchSize, InitFrom
from app.learning.recipe import Recipe, invalid_model_refusal
from app.learning.spec import JobData
from engine.document import catalogue, setup, templates
from engine.document.lora import without_lora
from engine.formats.pytorch import pytorch_source

router = router_for("catalogue")


class Device(Reply):
    name: str
    backend: str
    description: str
    precisions: list[str]


class Health(Reply):
    version: str
    devices: list[Device] = Field(description="Those that can train.")
    problems: list[str] = Field(description="Why a GPU or a node cannot be used, and the remedy.")


class LayerKind(Reply):
    type: str
    family: str
    summary: str
    min_inputs: int
    max_inputs: int | None
    input_names: list[str] = Field(description="Where it has several inputs that differ.")
    output_names: list[str] = Field(description="Where it has several outputs that differ.")
    output_for_each: str | None = Field(description="A list setting with one item for each output.")
    from_data: dict[str, str] = Field(description="Settings that suit the arg `outputs` or `vocabulary`.")
    config: dict[str, Any]


class Template(Reply):
    name: str
    title: str
    description: str
    group: str = Field(description="The kind of task that it is for, as a heading.")
    graph: dict[str, Any]


class SourceRequest(Strict):
    graph: Any
    data: JobData | None = None
    loss: dict[str, Any] | None = Field(None, description="The job's, which may ask for one logit.")
    init_from: InitFrom | None = Field(None, description="The job's, whose tokenizer the data would get.")
    args: Args = Field({})


class SourceCode(Reply):
    pytorch: str = Field(description="The `model.py` that a `pytorch` download would have.")


class ValidateRequest(SourceRequest):
    batch_size: BatchSize = Field(64, description="What `training_bytes` is estimated for.")


class WholeByDefault(Paging):
    limit: int = Field(1000, ge=0, le=1000)


@router.get("/health", response_model=Health)
def get_health(bench: Bench) -> Any:
    nodes = bench.supervisor.executor.nodes()
    problems = [f"`{node.name}`: {node.problem}" for node in nodes if node.problem]
    return {"version": __version__, "devices": bench.devices.offered(), "problems": problems}


@router.get("/layers", response_model=Page[LayerKind])
def list_layer_kinds(paging: Annotated[WholeByDefault, Query()]) -> Any:
    """Lists every type of layer. `config` is a JSON Schema, and `max_inputs` is null for any number."""
    return paging.paginate(catalogue())


@router.get("/templates", response_model=Page[Template])
def list_templates(paging: PageQuery) -> Any:
    return paging.paginate(templates())


@router.post("/validate", response_model=Report)
def validate(bench: Bench, request: ValidateRequest) -> Any:
    """Shapes, parameters and problems. A faulty graph, or data that does not suit it, still gets 200."""
    if request.data is None:
        return setup(request.graph, request.args, batch_size=request.batch_size).report.to_json()
    start = Start.of(bench.store, request.init_from)
    return report_with_data(
        request.graph, request.args, request.batch_size, bench.library, request.data, request.loss, start
    )


@router.post("/source", response_model=SourceCode)
def write_source(bench: Bench, request: SourceRequest) -> Any:
    """Returns a graph as code. A faulty one gets 422, with its problems."""
    graph, recipe = request.graph, Recipe(request.args)
    if request.data is not None:
        start = Start.of(bench.store, request.init_from)
        recipe = recipe_with_data(graph, request.args, bench.library, request.data, request.loss, start)
    if not (report := setup(graph, recipe.args, recipe.binding).report).valid:
        raise invalid_model_refusal(report.to_json())
    return {"pytorch": pytorch_source(without_lora(graph), recipe.args, recipe.binding).text}
