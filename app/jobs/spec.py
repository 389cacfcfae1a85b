"""A job, as it is submitted."""

from typing import Any

from pydantic import Field, field_validator

from app.data.fitting import JobData
from app.schema import Id, Strict

MOST_EPOCHS = 1_000_000
LARGEST_BATCH = 1 << 24


class InitFrom(Strict):
    checkpoint: Id | str = Field(description="An id or a name. A name is resolved when the job is submitted.")
    strict: bool = Field(True, description="If false, missing and misshapen tensors start afresh.")


class JobRequest(Strict):
    planned_keys = frozenset({"freeze"})

    model_id: Id
    model_version: Id | None = Field(None, description="By default the current one.")
    args: dict[str, Any] = Field({}, description="Values for the model's args.")
    data: JobData
    epochs: int = Field(10, ge=1, le=MOST_EPOCHS)
    batch_size: int = Field(64, ge=1, le=LARGEST_BATCH)
    seed: int = Field(0, ge=0, lt=1 << 32)
    shuffle: bool = True
    device: str = Field("auto", description="`auto`, `cpu`, `cuda` or `cuda:N`.")
    replicas: int = Field(1, description="Only 1, for now.")
    optimizer: dict[str, Any] = Field({"type": "Adam"}, description="`SGD` or `Adam`, with PyTorch's keys.")
    loss: dict[str, Any] | None = Field(None, description="Follows from the task; takes PyTorch's keys.")
    monitor: str = Field("val_loss", description="The metric that picks the best checkpoint.")
    init_from: InitFrom | None = None

    @field_validator("replicas")
    @classmethod
    def _one_replica(cls, replicas: int) -> int:
        if replicas != 1:
            raise ValueError("a number of `replicas` other than 1 is not supported yet.")
        return replicas
