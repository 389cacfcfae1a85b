"""Serves what a job may be set to, and what suits a dataset."""

from typing import Any

from pydantic import Field

from app.api.common import INTERNAL_ROUTE, Bench, Reply, router_for
from app.jobs.spec import PLAIN_CONFIGS, TYPED_CONFIGS
from app.learning.effort import Effort
from app.learning.tasks import TASKS, TaskName
from app.pretrained.backbones import BackboneName
from app.suggestions.suggesting import SuggestionRequest, suggestion_for
from app.suggestions.tuning import Tuning
from engine.fields import schema_of
from engine.train.param_groups import ParamGroup

router = router_for("jobs")

Json = dict[str, Any]


class Option(Reply):
    type: str
    config: Json


class LossOption(Option):
    tasks: list[str]


class JobOptions(Reply):
    """Lists the options of a job. Each `config`, and each of the last five fields, is a JSON Schema."""

    optimizers: list[Option]
    losses: list[LossOption]
    schedules: list[Option]
    clipping: Json
    averaging: Json
    param_group: Json
    early_stopping: Json
    augmentation: Json


class Recommendation(Reply):
    backbone: BackboneName = Field(description="Fetch it, and ask for a suggestion with it.")
    title: str
    reason: str
    download_bytes: int = Field(description="What fetching it takes, unless it is on the server already.")
    tuning: Tuning = Field(description="What would train, at the effort that was asked for.")
    seconds: dict[Effort, int] = Field(description="About how long it trains at each effort.")
    others: list[BackboneName] = Field(description="The other backbones that take this data.")


class Suggestion(Reply):
    task: TaskName
    other_task: TaskName | None = Field(description="What it may be instead, where that is in doubt.")
    template: str
    graph: Json
    job: Json = Field(description="A job, less its `model_id`.")
    seconds: dict[Effort, int] = Field(description="About how long each effort trains on this CPU.")
    reasons: list[str]
    warnings: list[str]
    tuning: Tuning | None = Field(description="With a `backbone`: what trains.")
    recommended: Recommendation | None = Field(
        description="Without a `backbone`, for text or photographs: the one that will do best."
    )


@router.get("/jobs/options", response_model=JobOptions, openapi_extra=INTERNAL_ROUTE)
def get_job_options() -> Any:
    return {
        "optimizers": _options("optimizer"),
        "losses": [_loss_option(**option) for option in _options("loss")],
        "schedules": _options("schedule"),
        **{name: schema_of(kind) for name, kind in PLAIN_CONFIGS.items()},
        "param_group": schema_of(ParamGroup),
    }


@router.post("/suggestions", response_model=Suggestion)
def suggest_job(bench: Bench, request: SuggestionRequest) -> Any:
    """Suggests a template and a job that fit a dataset and a target. Nothing is stored."""
    start = bench.backbones.start(request.backbone) if request.backbone else None
    return suggestion_for(bench.library.open(request.dataset_id), request, start, bench.library.memo)


def _options(setting: str) -> list[Json]:
    return [{"type": name, "config": schema_of(kind)} for name, kind in TYPED_CONFIGS[setting].items()]


def _loss_option(type: str, config: Json) -> Json:
    if weight := config["properties"].get("weight"):
        weight = weight | {"anyOf": [{"type": "string", "enum": ["balanced"]}, *weight["anyOf"]]}
        config = config | {"properties": config["properties"] | {"weight": weight}}
    tasks = sorted(name for name, task in TASKS.items() if type in task.losses)
    return {"type": type, "config": config, "tasks": tasks}
