"""Declares the database's schema. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    Float,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    MetaData,
    case,
    false,
    func,
    select,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, column_property, mapped_column

Json = dict[str, Any]

_IDS_NEVER_REUSED = {"sqlite_autoincrement": True}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _of_a_model_version() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(
        ["model_id", "model_version"], ["model_versions.model_id", "model_versions.version"]
    )


def _listed_by(*columns: str) -> Index:
    """Returns an index in which a list counts and skips rows, since a recipe makes the rows wide."""
    return Index(None, *columns)


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (Status.QUEUED, Status.RUNNING)
UNFINISHED = (*ACTIVE, Status.PAUSED)


class ImportStatus(StrEnum):
    IMPORTING = "importing"
    READY = "ready"
    FAILED = "failed"


class Base(DeclarativeBase):
    # SQLite can only alter a constraint that has a name.
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar = {Json: JSON, list[Json]: JSON, list[str]: JSON, list[int]: JSON}


class ModelRow(Base):
    __tablename__ = "models"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    version: Mapped[int]
    job: Mapped[Json | None]  # The settings of the trial that it was made from.
    start: Mapped[Json | None]  # Holds the `init_from` that was chosen for its next run.
    created_at: Mapped[str] = mapped_column(default=now)


class VersionRow(Base):
    __tablename__ = "model_versions"

    model_id: Mapped[int] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"), primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    graph: Mapped[Json]
    set_aside: Mapped[bool] = mapped_column(default=False, server_default=false())
    created_at: Mapped[str] = mapped_column(default=now)


class DatasetRow(Base):
    __tablename__ = "datasets"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    folder: Mapped[str]
    rows: Mapped[int]
    splits: Mapped[Json]
    columns: Mapped[list[Json]]
    warnings: Mapped[list[str]]
    status: Mapped[str] = mapped_column(default=ImportStatus.READY, server_default=ImportStatus.READY.value)
    progress: Mapped[float] = mapped_column(Float, default=1.0, server_default="1")
    error: Mapped[str | None]
    reading: Mapped[Json | None]
    parent_id: Mapped[int | None]  # The dataset that rows were added to. It may since have been deleted.
    created_at: Mapped[str] = mapped_column(default=now)


STRONG = "strong"
"""A job's `baseline` holds its strong baseline under this key, once there is one."""


class JobRow(Base):
    __tablename__ = "jobs"
    __table_args__ = (_of_a_model_version(), _listed_by("id"), _IDS_NEVER_REUSED)

    id: Mapped[int] = mapped_column(primary_key=True)
    model_id: Mapped[int] = mapped_column(index=True)
    model_version: Mapped[int]
    dataset_id: Mapped[int] = mapped_column(ForeignKey("datasets.id"), index=True)
    spec: Mapped[Json]  # Above the store, it is read as `ResolvedSettings`.
    recipe: Mapped[Json] = mapped_column(deferred=True)  # A tokenizer makes it large.
    monitors: Mapped[list[str]] = mapped_column(server_default="[]")
    baseline: Mapped[Json | None]
    status: Mapped[str] = mapped_column(default=Status.QUEUED, index=True)
    stopped_early: Mapped[bool] = mapped_column(default=False, server_default=false())
    error: Mapped[str | None]
    warnings: Mapped[list[str]]
    init_report: Mapped[Json | None]
    epoch: Mapped[int] = mapped_column(default=0)
    step: Mapped[int] = mapped_column(default=0)
    steps_per_epoch: Mapped[int]
    samples_per_second: Mapped[float | None]
    backend: Mapped[str]
    worker_pid: Mapped[int | None]
    # Not foreign keys, as jobs and checkpoints would then form a cycle. Ids are never reused.
    init_checkpoint_id: Mapped[int | None] = mapped_column(index=True)
    last_checkpoint_id: Mapped[int | None]
    best_checkpoint_id: Mapped[int | None]
    idempotency_key: Mapped[str | None] = mapped_column(index=True, unique=True)
    request_hash: Mapped[str | None]  # Of the body that came with the key.
    sweep_id: Mapped[int | None] = mapped_column(index=True)
    created_at: Mapped[str] = mapped_column(default=now)

    @property
    def epochs(self) -> int:
        return int(self.spec["epochs"])

    @property
    def settings_to_keep(self) -> Json:
        """Returns what a checkpoint that outlives the job needs to be retrained."""
        return {"spec": self.spec, "steps_per_epoch": self.steps_per_epoch}


class SweepRow(Base):
    __tablename__ = "sweeps"
    __table_args__ = (_of_a_model_version(), _IDS_NEVER_REUSED)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    model_id: Mapped[int] = mapped_column(index=True)
    model_version: Mapped[int]
    dataset_id: Mapped[int] = mapped_column(ForeignKey("datasets.id"))
    init_checkpoint_id: Mapped[int | None] = mapped_column(index=True)
    job: Mapped[Json]
    space: Mapped[Json]
    own_values: Mapped[Json]  # Those of the job's that lie within the space.
    trials: Mapped[int]
    sampler: Mapped[str]
    stop_poor_trials: Mapped[bool]
    seed: Mapped[int]
    max_parameters: Mapped[int | None]
    max_multiply_adds: Mapped[int | None]
    parallel: Mapped[int | None]
    metric: Mapped[str]
    higher_is_better: Mapped[bool]
    status: Mapped[str] = mapped_column(default=Status.QUEUED, index=True)
    error: Mapped[str | None]
    resumed_at: Mapped[int] = mapped_column(default=0)  # How many trials it had when it last went on.
    created_at: Mapped[str] = mapped_column(default=now)


class TrialRow(Base):
    """A trial outlives its job, so that the search still learns from it."""

    __tablename__ = "trials"

    sweep_id: Mapped[int] = mapped_column(ForeignKey("sweeps.id", ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    values: Mapped[Json]
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)
    skipped: Mapped[str | None]  # Why it never had a job.
    parameter_count: Mapped[int | None]
    multiply_adds: Mapped[int | None]
    epoch: Mapped[int] = mapped_column(default=0)
    epochs: Mapped[int | None]
    score: Mapped[float | None] = mapped_column(Float)
    stopped_at: Mapped[int | None]  # The epoch after which it was stopped for lagging.
    verdict: Mapped[str | None]
    is_held: Mapped[bool] = mapped_column(default=False)  # Its job was paused or cancelled with the sweep.
    curve: Mapped[list[Json]] = mapped_column(default=list)  # Each new `score`, with its `epoch`.


class MetricsRow(Base):
    __tablename__ = "metrics"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    epoch: Mapped[int] = mapped_column(primary_key=True)
    metrics: Mapped[Json]


class LossesRow(Base):
    """Holds the loss of each step from one checkpoint to the next."""

    __tablename__ = "losses"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    last_step: Mapped[int] = mapped_column(primary_key=True)
    losses: Mapped[bytes]


class LogRow(Base):
    __tablename__ = "log"

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    time: Mapped[str] = mapped_column(default=now)
    level: Mapped[str]
    message: Mapped[str]


class HealthRow(Base):
    """Holds a job's latest sample of its layers' health."""

    __tablename__ = "health"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    step: Mapped[int]
    layers: Mapped[list[Json]]


class TimingRow(Base):
    """Holds each layer's seconds in a step, as the job's latest worker measured them."""

    __tablename__ = "timings"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    steps: Mapped[int]
    layers: Mapped[list[Json]]


class NameHistoryRow(Base):
    """Records one stretch of time in which a checkpoint had a name. It outlives the checkpoint."""

    __tablename__ = "name_history"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(index=True)
    checkpoint_id: Mapped[int] = mapped_column(index=True)
    since: Mapped[str]
    until: Mapped[str | None]


# Notes beside the fields of a checkpoint's recipe, on where weights that no job made came from.
BACKBONE, INIT_REPORT = "backbone", "init_report"


class CheckpointRow(Base):
    __tablename__ = "checkpoints"
    __table_args__ = (_of_a_model_version(), _listed_by("id", "name", "model_id"), _IDS_NEVER_REUSED)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str | None] = mapped_column(unique=True)
    model_id: Mapped[int] = mapped_column(index=True)
    model_version: Mapped[int]
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)
    epoch: Mapped[int | None]
    step: Mapped[int | None]
    metrics: Mapped[Json] = mapped_column(default=dict)
    size: Mapped[int]
    recipe: Mapped[Json] = mapped_column(deferred=True)  # Its lineage grows with the dataset.
    init_report: Mapped[Json | None] = column_property(
        # Only uploads have one, so a list reads no job's recipe.
        case((job_id.is_(None), func.json_extract(recipe, f"$.{INIT_REPORT}", type_=JSON)))
    )
    members: Mapped[int] = column_property(
        func.coalesce(
            case(
                (job_id.is_(None), func.json_extract(recipe, "$.members")),
                else_=select(func.json_extract(JobRow.spec, "$.folds"))
                .where(JobRow.id == job_id)
                .correlate_except(JobRow)
                .scalar_subquery(),
            ),
            1,
        )
    )
    threshold: Mapped[float | None] = mapped_column(Float)  # Chosen after training, in place of the recipe's.
    settings: Mapped[Json | None] = mapped_column(deferred=True)  # Its job's, once that has been deleted.
    names: Mapped[list[str]] = column_property(
        select(func.json_group_array(NameHistoryRow.name.distinct(), type_=JSON))
        .where(NameHistoryRow.checkpoint_id == id)
        .correlate_except(NameHistoryRow)
        .scalar_subquery()
    )
    created_at: Mapped[str] = mapped_column(default=now)


class EvaluationRow(Base):
    """An evaluation that has ended needs no weights, so it outlives its checkpoint and that one's job."""

    __tablename__ = "evaluations"
    __table_args__ = (_listed_by("id"), _IDS_NEVER_REUSED)

    id: Mapped[int] = mapped_column(primary_key=True)
    checkpoint_id: Mapped[int | None] = mapped_column(
        ForeignKey("checkpoints.id", ondelete="SET NULL"), index=True
    )
    model_id: Mapped[int] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"), index=True)
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)
    epoch: Mapped[int | None]
    dataset_id: Mapped[int] = mapped_column(ForeignKey("datasets.id"), index=True)
    split: Mapped[str | None]
    batch_size: Mapped[int | None]
    threshold: Mapped[float | None] = mapped_column(Float)
    status: Mapped[str] = mapped_column(default=Status.QUEUED, index=True)
    progress: Mapped[float] = mapped_column(Float, default=0.0)
    error: Mapped[str | None]
    rows: Mapped[int]
    heads: Mapped[list[Json]]
    metrics: Mapped[Json | None]
    baseline: Mapped[Json | None]
    warnings: Mapped[list[str]]
    recipe: Mapped[Json] = mapped_column(deferred=True)
    created_at: Mapped[str] = mapped_column(default=now)


class VariantRow(Base):
    """Describes a checkpoint's int8 variant. Its file is that checkpoint's tensor of `Part.INT8`."""

    __tablename__ = "variants"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    checkpoint_id: Mapped[int] = mapped_column(ForeignKey("checkpoints.id", ondelete="CASCADE"), unique=True)
    dataset_id: Mapped[int]  # It may since have been deleted.
    split: Mapped[str | None]
    threshold: Mapped[float | None] = mapped_column(Float)
    status: Mapped[str] = mapped_column(default=Status.QUEUED)
    progress: Mapped[float] = mapped_column(Float, default=0.0)
    error: Mapped[str | None]
    comparison: Mapped[Json | None]


class Part(StrEnum):
    """A checkpoint's tensor belongs to the model's weights, the trainer's state or the int8 variant."""

    WEIGHTS = "weights"
    TRAINER = "trainer"
    INT8 = "int8"


class TensorRow(Base):
    __tablename__ = "tensors"

    id: Mapped[int] = mapped_column(primary_key=True)
    checkpoint_id: Mapped[int] = mapped_column(ForeignKey("checkpoints.id", ondelete="CASCADE"), index=True)
    part: Mapped[str]
    name: Mapped[str]
    shape: Mapped[list[int]]
    dtype: Mapped[str]
    trainable: Mapped[bool]


class TensorChunkRow(Base):
    __tablename__ = "tensor_chunks"

    tensor_id: Mapped[int] = mapped_column(ForeignKey("tensors.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    hash: Mapped[str] = mapped_column(ForeignKey("chunks.hash"), index=True)


class ChunkRow(Base):
    __tablename__ = "chunks"

    hash: Mapped[str] = mapped_column(primary_key=True)
    data: Mapped[bytes]
