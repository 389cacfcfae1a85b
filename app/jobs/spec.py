"""A job, as it is submitted."""

from typing import Annotated, Any

from pydantic import Field

from app.common.schema import Id, Strict
from app.learning.spec import JobData
from engine.kernels.dtypes import Precision

MAX_EPOCHS = 1_000_000
MAX_REPLICAS = 64
MAX_BATCH_SIZE = 1 << 24
PRECISION_HELP = (
    "Of large products on a GPU. By default `tf32` for convolutions and recurrences, else `fp32`."
)

Args = Annotated[dict[str, Any], Field(description="Values for the model's args.")]
BatchSize = Annotated[int, Field(ge=1, le=MAX_BATCH_SIZE)]


class InitFrom(Strict):
    checkpoint: Id | str = Field(description="An id or a name. A name is resolved when the job is submitted.")
    strict: bool = Field(True, description="If false, missing and misshapen tensors start afresh.")


class JobSettings(Strict):
    """All of a job that needs no server."""

    args: Args = Field({})
    data: JobData
    epochs: int = Field(10, ge=1, le=MAX_EPOCHS)
    batch_size: BatchSize = 64
    seed: int = Field(0, ge=0, lt=1 << 32)
    shuffle: bool = True
    device: str = Field("auto", description="`auto`, `cpu`, `cuda` or `cuda:N`.")
    precision: Precision | None = Field(None, description=PRECISION_HELP)
    replicas: int = Field(
        1, ge=1, le=MAX_REPLICAS, description="How many workers train it, each on a share of every batch."
    )
    optimizer: dict[str, Any] = Field(
        {"type": "Adam"}, description="`SGD`, `Adam`, `AdamW`, `RMSprop` or `Adagrad`, with PyTorch's keys."
    )
    loss: dict[str, Any] | None = Field(None, description="Follows from the task; takes PyTorch's keys.")
    schedule: dict[str, Any] | None = Field(
        None,
        description="`Constant`, `StepLR`, `ExponentialLR`, `CosineAnnealingLR`, `OneCycleLR` or "
        "`ReduceLROnPlateau`, with PyTorch's keys and `warmup_steps`.",
    )
    clipping: dict[str, Any] | None = Field(None, description="`max_norm`, `clip_value` or both.")
    early_stopping: dict[str, Any] | None = Field(None, description="`patience` and `min_delta`.")
    augmentation: dict[str, Any] | None = Field(
        None, description="For pictures: `flip`, `crop`, `shift`, `rotation`, `colour` and `cutout`."
    )
    freeze: list[str] = Field([], description="Whole path prefixes, `*`, and `!path` to except.")
    monitor: str = Field(
        "val_loss", description="The metric for the best checkpoint, early stopping and a plateau schedule."
    )


class JobRequest(JobSettings):
    model_id: Id
    model_version: Id | None = Field(None, description="By default the current one.")
    init_from: InitFrom | None = None
    frozen_must_load: bool = Field(
        False, description="Refuse the job if `init_from` leaves frozen weights at random values."
    )
