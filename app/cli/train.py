"""`layersmith train` trains with no server."""

from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.options import option, with_limits
from app.errors import Refusal


@with_limits
def train(
    model: Annotated[
        str, typer.Argument(help="A model document, a template's name, or auto for a suggestion.")
    ],
    data: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, help="Files, as for an upload.")],
    target: Annotated[
        list[str] | None, option("target", "The column to predict; repeat it for several.")
    ] = None,
    task: Annotated[str | None, option("task", "By default it follows from the target.")] = None,
    exclude: Annotated[list[str] | None, option("exclude", "A column to leave out; may be repeated.")] = None,
    horizon: Annotated[int | None, option("horizon", "Forecast so many rows ahead.")] = None,
    effort: Annotated[str | None, option("effort", "With auto: quick, good or best.")] = None,
    backbone: Annotated[
        str | None, option("backbone", "With auto: a pretrained network to fetch and start from.")
    ] = None,
    tuning: Annotated[
        str | None, option("tuning", "With a backbone: frozen, last_layers, whole or lora.")
    ] = None,
    backbones_dir: Annotated[
        Path, option("backbones-dir", "Folder of pretrained weights, tried before the Hub.", file_okay=False)
    ] = Path("backbones"),
    known: Annotated[
        list[str] | None, option("known", "A column that is known ahead; may be repeated.")
    ] = None,
    epochs: Annotated[int | None, option("epochs", "10, unless the job says otherwise.")] = None,
    batch_size: Annotated[int | None, option("batch-size", "64, unless the job says otherwise.")] = None,
    micro_batches: Annotated[
        int | None, option("micro-batches", "Run each batch in so many parts, in less memory.")
    ] = None,
    folds: Annotated[
        int | None, option("folds", "Cross-validate, and keep the members as an ensemble.")
    ] = None,
    lr: Annotated[float | None, option("lr", "The learning rate.")] = None,
    device: Annotated[str | None, option("device", "auto, cpu, cuda or cuda:N.")] = None,
    precision: Annotated[str | None, option("precision", "fp32 or, on a GPU, tf32 or bf16.")] = None,
    job: Annotated[
        Path | None, option("job", "Any other settings, as a job's JSON.", exists=True, dir_okay=False)
    ] = None,
    read: Annotated[list[str] | None, option("read", "An import option, such as date_order=dmy.")] = None,
    out: Annotated[Path, option("out", "Where to write the best checkpoint.", dir_okay=False)] = Path(
        "model.safetensors"
    ),
    skip_baseline: Annotated[
        bool, option("skip-baseline", "Do not compare it with boosted trees or a linear model.")
    ] = False,
) -> None:
    """Train with no server, and write a checkpoint that the workbench imports."""
    # The other commands would wait half a second for these imports.
    from app.cli.documents import read_object
    from app.cli.reading import import_options
    from app.cli.training import SUGGESTED, merged, run

    columns = target[0] if target and not target[1:] else target
    flags = _given(
        epochs=epochs,
        batch_size=batch_size,
        micro_batches=micro_batches,
        folds=folds,
        device=device,
        precision=precision,
    )
    flags["data"] = _given(
        dataset_id=0, target=columns, task=task, exclude=exclude, horizon=horizon, known=known
    )
    flags |= _given(optimizer=_given(lr=lr) or None)
    options = import_options(read or ())
    choices = _given(effort=effort, backbone=backbone, tuning=tuning)
    if choices and model != SUGGESTED:
        raise Refusal(f"`--{next(iter(choices))}` chooses a suggestion, so the model must be `{SUGGESTED}`.")
    if tuning and not backbone:
        raise Refusal("`--tuning` says which part of a backbone trains. Name one with `--backbone`.")
    # Flags override the job's file, which overrides a suggestion.
    run(
        model,
        data,
        merged(read_object(job) if job else {}, flags),
        options,
        out,
        choices,
        backbones_dir.expanduser().resolve(),
        compares=not skip_baseline,
    )


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
