"""Declares each of a job's settings once, for the request, the reply, sweeps and the worker."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field

from app.common.schema import Id, Strict
from app.learning.selection import Selection
from app.learning.spec import JobData, Searchable
from app.learning.splits import MAX_FOLDS
from engine.kernels.dtypes import Precision
from engine.train.augmentation import Augmentation
from engine.train.early_stopping import EarlyStopping
from engine.train.losses import LOSSES
from engine.train.optimizers import OPTIMIZERS
from engine.train.schedule_extension import Extension
from engine.train.schedules import SCHEDULES
from engine.train.weight_update import Averaging, Clipping

MAX_EPOCHS = 1_000_000
MAX_REPLICAS = 64
MAX_BATCH_SIZE = 1 << 24
_DEFAULT_OPTIMIZER = {"type": "Adam"}
PRECISION_HELP = (
    "Of large products on a GPU. By default `tf32` for convolutions and recurrences, else `fp32`."
)
# The engine's classes that settings configure. In the first kind, a `type` picks the class.
TYPED_CONFIGS: dict[str, Mapping[str, type]] = {
    "optimizer": OPTIMIZERS,
    "schedule": SCHEDULES,
    "loss": LOSSES,
}
PLAIN_CONFIGS = {
    "clipping": Clipping,
    "averaging": Averaging,
    "early_stopping": EarlyStopping,
    "augmentation": Augmentation,
}

Config = dict[str, Any]
"""A config holds the keyword arguments of an optimizer, a loss or the like. The engine checks them."""
Args = Annotated[dict[str, Any], Field(description="Values for the model's args.")]
BatchSize = Annotated[int, Field(ge=1, le=MAX_BATCH_SIZE)]


class InitFrom(Strict):
    checkpoint: Id | str = Field(description="An id or a name. A name is resolved when the job is submitted.")
    strict: bool = Field(True, description="If false, missing and misshapen tensors start afresh.")


class JobSettings(Strict):
    """These settings of a job mean the same with a server and without one."""

    args: Args = Field({})
    data: JobData
    epochs: Searchable[int] = Field(10, ge=1, le=MAX_EPOCHS)
    batch_size: Searchable[BatchSize] = 64
    micro_batches: BatchSize = Field(
        1, description="Gradient accumulation: run each batch in so many parts, which takes less memory."
    )
    folds: int | None = Field(
        None,
        ge=2,
        le=MAX_FOLDS,
        description="Cross-validate with so many folds, and keep the members as one ensemble.",
    )
    seed: int = Field(0, ge=0, lt=1 << 32)
    shuffle: Searchable[bool] = True
    length_buckets: bool = Field(
        True, description="Batch shuffled texts by length, where padding has no part in the model's result."
    )
    device: str = Field("auto", description="`auto`, `cpu`, `cuda` or `cuda:N`.")
    precision: Precision | None = Field(None, description=PRECISION_HELP)
    replicas: int = Field(
        1, ge=1, le=MAX_REPLICAS, description="How many workers train it, each on a share of every batch."
    )
    optimizer: Searchable[Config] = Field(
        _DEFAULT_OPTIMIZER, description="`SGD`, `Adam`, `AdamW`, `RMSprop` or `Adagrad`, with PyTorch's keys."
    )
    loss: Searchable[Config | None] = Field(None, description="Follows from the task; takes PyTorch's keys.")
    loss_weight: Searchable[float] = Field(
        1.0, ge=0, description="How much `loss` counts beside the model's terms. 0 trains on those alone."
    )
    schedule: Searchable[Config | None] = Field(
        None,
        description="`Constant`, `StepLR`, `ExponentialLR`, `CosineAnnealingLR`, `OneCycleLR` or "
        "`ReduceLROnPlateau`, with PyTorch's keys and `warmup_steps`.",
    )
    clipping: Searchable[Config | None] = Field(None, description="`max_norm`, `clip_value` or both.")
    averaging: Searchable[Config | None] = Field(
        None, description="`decay`: validate and save a moving average of the weights."
    )
    param_groups: dict[str, Config] = Field(
        {}, description="By path prefix: `lr_scale` and `weight_decay`. The longest path holds."
    )
    early_stopping: Searchable[Config | None] = Field(None, description="`patience` and `min_delta`.")
    augmentation: Searchable[Config | None] = Field(
        None,
        description="For images: `flip`, `crop`, `scale`, `shift`, `rotation`, `colour` and `cutout`. "
        "For sound: `shift`, `time_mask`, `band_mask` and `noise`.",
    )
    freeze: Searchable[list[str]] = Field([], description="Whole path prefixes, `*`, and `!path` to except.")
    calibrate: bool = Field(
        True, description="Calibrate probabilities, and fit 80% intervals, on the validation rows."
    )
    monitor: str = Field(
        "val_loss", description="The metric for the best checkpoint, early stopping and a plateau schedule."
    )

    @property
    def optimizer_config(self) -> Config:
        """Returns the optimizer's config, with the default `type` if it names none."""
        return _DEFAULT_OPTIMIZER | self.optimizer


class JobRequest(JobSettings):
    model_id: Id
    model_version: Id | None = Field(None, description="By default the current one.")
    init_from: InitFrom | None = None
    replaces: Id | None = Field(
        None,
        description="A checkpoint that it will be compared with, whose training rows it does not hold out.",
    )
    frozen_must_load: bool = Field(
        False, description="Refuse the job if `init_from` leaves frozen weights at random values."
    )


class ResolvedData(JobData):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    inputs: dict[str, list[str]]  # type: ignore[assignment]


class ResolvedInit(BaseModel):
    checkpoint: int
    strict: bool


class ResolvedSettings(JobSettings):
    """Holds a job's settings with every default filled in, for the store and for its worker.

    A field that a stored job lacks takes its default, which must therefore keep older jobs' behaviour.
    """

    model_config = ConfigDict(strict=False, frozen=True)

    data: ResolvedData
    precision: Precision
    length_buckets: bool = False
    calibrate: bool = False
    init_from: ResolvedInit | None = None
    replaces: int | None = None
    selection: Selection = Selection()
    extensions: list[Extension] = Field([])

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        """Returns a stored job's settings. Older jobs kept the rest of their request there too."""
        return cls(**{key: value for key, value in stored.items() if key not in _REQUEST_ONLY})

    def replace(self, **changes: Any) -> Self:
        """Returns a checked copy with the changes."""
        return self.model_validate(dict(self) | changes)

    @property
    def follows_monitor(self) -> bool:
        """Returns whether the job has early stopping or a plateau schedule."""
        return bool(self.early_stopping) or (self.schedule or {}).get("type") == "ReduceLROnPlateau"


_REQUEST_ONLY = JobRequest.model_fields.keys() - ResolvedSettings.model_fields.keys()
