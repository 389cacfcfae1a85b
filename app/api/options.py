"""What a job may be set to, and what suits a dataset."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from app.api.common import PAGES_OWN, Bench, Reply, router_for
from app.learning.tasks import TASKS, TaskName
from app.suggestions.suggesting import SuggestionRequest, suggestion_for
from engine.fields import schema_of
from engine.train.augmentation import Augmentation
from engine.train.losses import LOSSES
from engine.train.optimizers import OPTIMIZERS
from engine.train.schedules import SCHEDULES
from engine.train.stopping import EarlyStopping
from engine.train.updating import Clipping

router = router_for("jobs")

Json = dict[str, Any]


class Option(Reply):
    type: str
    config: Json


class LossOption(Option):
    tasks: list[str]


class JobOptions(Reply):
    """Each `config`, and each of the last three, is a JSON Schema."""

    optimizers: list[Option]
    losses: list[LossOption]
    schedules: list[Option]
    clipping: Json
    early_stopping: Json
    augmentation: Json


class Suggestion(Reply):
    task: TaskName
    other_task: TaskName | None = Field(description="What it may be instead, where that is in doubt.")
    template: str
    graph: Json
    job: Json = Field(description="A job, less its `model_id`.")
    reasons: list[str]
    warnings: list[str]


@router.get("/jobs/options", response_model=JobOptions, openapi_extra=PAGES_OWN)
def get_job_options() -> Any:
    return {
        "optimizers": _options(OPTIMIZERS),
        "losses": [_loss_option(**option) for option in _options(LOSSES)],
        "schedules": _options(SCHEDULES),
        "clipping": schema_of(Clipping),
        "early_stopping": schema_of(EarlyStopping),
        "augmentation": schema_of(Augmentation),
    }


@router.post("/suggestions", response_model=Suggestion)
def suggest_job(bench: Bench, request: SuggestionRequest) -> Any:
    """A template and a job that fit a dataset and a target. Nothing is stored."""
    start = bench.backbones.start(request.backbone) if request.backbone else None
    return suggestion_for(bench.library.open(request.dataset_id), request, start, bench.library.memo)


def _options(kinds: Mapping[str, type]) -> list[Json]:
    return [{"type": name, "config": schema_of(kind)} for name, kind in kinds.items()]


def _loss_option(type: str, config: Json) -> Json:
    if weight := config["properties"].get("weight"):
        weight = weight | {"anyOf": [{"type": "string", "enum": ["balanced"]}, *weight["anyOf"]]}
        config = config | {"properties": config["properties"] | {"weight": weight}}
    tasks = sorted(name for name, task in TASKS.items() if type in task.losses)
    return {"type": type, "config": config, "tasks": tasks}
