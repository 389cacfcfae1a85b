"""These routes get and set the weights that a model's next run starts from."""

from typing import Any

from pydantic import Field

from app.api.common import Bench, PathId, Reply, router_for
from app.common.schema import Strict
from app.jobs.spec import InitFrom, ResolvedInit

router = router_for("models")


class StartChoice(Strict):
    init_from: InitFrom | None = Field(description="Null chooses fresh weights.")


class ModelStart(Reply):
    init_from: ResolvedInit | None = Field(description="As a job takes it. The checkpoint may be deleted.")
    has_checkpoints: bool = Field(description="Whether the model has weights of its own.")


@router.get("/models/{model_id}/start", response_model=ModelStart)
def get_start(bench: Bench, model_id: PathId) -> Any:
    """Returns the chosen weights, else those that the latest job started from, else the model's own."""
    return bench.store.starts.get(model_id)


@router.put("/models/{model_id}/start", response_model=ModelStart)
def choose_start(bench: Bench, model_id: PathId, choice: StartChoice) -> Any:
    """Chooses the weights that the page's job form offers. A job still names its own `init_from`."""
    init_from = None
    if asked := choice.init_from:
        init_from = {"checkpoint": bench.store.checkpoints.id_of(asked.checkpoint), "strict": asked.strict}
    return bench.store.starts.choose(model_id, init_from)
