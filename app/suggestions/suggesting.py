"""Suggests a template and a job that fit a dataset and a target."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import get_args

from pydantic import Field, ValidationError

from app.common.memo import Memo
from app.common.schema import Id
from app.common.validation_errors import sentences
from app.data.dataset import Column, Dataset
from app.data.findings import findings
from app.errors import Refusal, listing
from app.jobs.resolve import FitCache, ResolvedJob, resolve
from app.jobs.spec import JobSettings
from app.learning.draft import JobDraft, Json
from app.learning.effort import Effort
from app.learning.order_cache import keeping_orders
from app.learning.preprocessing import Preprocessing
from app.learning.spec import ColumnNames, JobData, StepCount, TaskSpec, listed
from app.learning.task_inference import columns_of, task_of, with_implied_target
from app.learning.tasks import TASKS, Task
from app.learning.tasks.implied import implied_task
from app.learning.training_windows import example_count
from app.pretrained.backbones import BACKBONES, BackboneName, StoredBackbone
from app.suggestions.backbone_choice import best_backbone, branch_for
from app.suggestions.backbone_proposal import propose_backbone, settle_job
from app.suggestions.detector_proposal import STAGED_BACKBONES, STAGED_REASON, USUAL_TUNING, on_backbone
from app.suggestions.duration import training_seconds, tuning_seconds, with_staged_work
from app.suggestions.series import find_series
from app.suggestions.tuning import Tuning, Workload
from app.suggestions.validation import hold_out_for_backbone, hold_out_more, split_by_time
from app.suggestions.writer_proposal import WriterWorkload, best_writer, propose_writer
from engine.document import setup


class SuggestionRequest(TaskSpec):
    dataset_id: Id
    exclude: list[str] = Field([], description="Columns to leave out.")
    include: list[str] = Field([], description="Columns to keep even if they look like ids or leaks.")
    group: str | None = Field(None, description="Rows with one value of this column stay in one split.")
    time: str | None = None
    series: ColumnNames | None = None
    horizon: StepCount | None = None
    effort: Effort = Field("good", description="How much training to spend on a better model.")
    season: StepCount | None = None
    known: str | list[str] | None = Field(
        None, description="For a forecast: columns that are known ahead. Found by default; `[]` means none."
    )
    backbone: BackboneName | None = Field(
        None, description="For text or images: a fetched one to start from."
    )
    tuning: Tuning | None = Field(
        None, description="What trains with a backbone. By default it follows from the data and the effort."
    )


@dataclass(frozen=True)
class Recommendation:
    backbone: BackboneName
    title: str
    reason: str
    download_bytes: int
    tuning: Tuning
    seconds: dict[Effort, int]
    others: list[BackboneName]


@dataclass(frozen=True)
class Suggestion:
    task: str
    other_task: str | None
    template: str
    graph: Json
    job: Json
    seconds: dict[Effort, int]
    reasons: list[str]
    warnings: list[str]
    tuning: Tuning | None
    recommended: Recommendation | None


@keeping_orders()
def suggestion_for(
    dataset: Dataset,
    request: SuggestionRequest,
    start: StoredBackbone | None = None,
    memo: Memo | None = None,
) -> Suggestion:
    """Returns a suggestion that has passed every check that a job does."""
    request = with_implied_target(dataset, request)
    data = request.model_dump(exclude={"backbone", "effort", "tuning", "include"}, exclude_defaults=True)
    try:
        spec = JobData(**data)
    except ValidationError as error:
        raise Refusal(f"No job can take these settings: {sentences(error.errors())[0]}") from None
    task = task_of(dataset, request, spec)
    draft = JobDraft(dataset, data | {"task": task.task})
    other_task = _other_task(draft, task) if task.is_per_row else None
    if not task.continues_text:
        (find_series if task.is_timed else split_by_time)(draft, task)
    # What orders the rows is not left out as an id. A time that was only chosen to split by may be.
    time = draft.data.get("time") if task.is_timed else request.time
    needed = {time, *listed(draft.data.get("series")), *listed(draft.data.get("known"))}
    needed |= {dataset[name].name for name in request.include}
    columns = [] if task.continues_text else _useful_columns(draft, task, needed)
    if task.is_per_row and not columns:
        raise Refusal("No column is left to learn from besides the target.")
    if start and not task.reads_stages:
        return _with_backbone(draft, task, other_task, columns, request, start, memo)
    drafts = {effort: _proposed(draft, effort, task, columns) for effort in get_args(Effort)}
    recommended = _recommendation(draft, task, columns, request)
    tuning = request.tuning or USUAL_TUNING
    if start:
        drafts = {effort: on_backbone(each, start.backbone, tuning) for effort, each in drafts.items()}
    draft = drafts[request.effort]
    job, resolved, rows = _checked_job(draft, start.preprocessing if start else None, memo)
    rows = round(rows / draft.share)
    if start:
        job["init_from"] = start.job["init_from"]
    elif task.reads_stages:
        recommended = _staged_recommendation(drafts, tuning, resolved, rows)
    seconds, told = _seconds(drafts, resolved, rows), (draft.reasons, resolved.warnings)
    return Suggestion(
        task.task,
        other_task,
        draft.template,
        draft.graph,
        job,
        seconds,
        *told,
        tuning if start else None,
        recommended,
    )


def _seconds(drafts: dict[Effort, JobDraft], resolved: ResolvedJob, rows: int) -> dict[Effort, int]:
    def of(draft: JobDraft) -> int:
        report = setup(draft.graph, {}, resolved.recipe.binding).report
        if TASKS[draft.data["task"]].reads_stages:
            report = with_staged_work(report, draft.graph)
        return training_seconds({"data": draft.data, **draft.job}, report, round(rows * draft.share))

    return {effort: of(each) for effort, each in drafts.items()}


def _staged_recommendation(
    drafts: dict[Effort, JobDraft], tuning: Tuning, resolved: ResolvedJob, rows: int
) -> Recommendation:
    best, *others = STAGED_BACKBONES
    seconds = _seconds(
        {effort: on_backbone(each, best, tuning) for effort, each in drafts.items()}, resolved, rows
    )
    names = [each.name for each in others]
    return Recommendation(best.name, best.title, STAGED_REASON, best.download_bytes, tuning, seconds, names)


def _proposed(common: JobDraft, effort: Effort, task: type[Task], columns: list[Column]) -> JobDraft:
    """Returns a copy of the draft with a network and a job for this effort."""
    draft = replace(common, effort=effort, data=deepcopy(common.data), job={}, reasons=list(common.reasons))
    task.propose(draft, columns)
    if not (task.is_timed or task.continues_text):
        hold_out_more(draft)
    return draft


def _with_backbone(
    draft: JobDraft,
    task: type[Task],
    other_task: str | None,
    columns: list[Column],
    request: SuggestionRequest,
    start: StoredBackbone,
    memo: Memo | None,
) -> Suggestion:
    backbone, draft = start.backbone, replace(draft, effort=request.effort)
    if task.continues_text and backbone.writes:
        return _with_writer(draft, task, request, start, memo)
    if not task.is_per_row or not (branch := branch_for(draft, columns, backbone.takes)):
        raise Refusal(
            f"{backbone.title} takes a column of {backbone.takes}s, and gives classes or numbers for each "
            f"whole {backbone.takes}. Leave `backbone` out for other data and tasks."
        )
    workload = Workload.of(backbone, draft.rows, branch.text)
    tuning, seconds = _tuning_and_seconds(workload, request)
    propose_backbone(draft, branch, workload, tuning)
    hold_out_for_backbone(draft, is_frozen=tuning == "frozen")
    job, resolved, rows = _checked_job(draft, start.preprocessing, memo)
    settle_job(job, tuning, rows, resolved.settings.loss)
    job["init_from"] = start.job["init_from"]
    told = draft.reasons, resolved.warnings
    return Suggestion(task.task, other_task, draft.template, draft.graph, job, seconds, *told, tuning, None)


def _with_writer(
    draft: JobDraft, task: type[Task], request: SuggestionRequest, start: StoredBackbone, memo: Memo | None
) -> Suggestion:
    workload = WriterWorkload.of(start.backbone, draft)
    tuning, seconds = _tuning_and_seconds(workload, request)
    propose_writer(draft, workload, tuning)
    job, resolved, _ = _checked_job(draft, start.preprocessing, memo)
    job["init_from"] = start.job["init_from"]
    told = draft.reasons, resolved.warnings
    return Suggestion(task.task, None, draft.template, draft.graph, job, seconds, *told, tuning, None)


def _recommendation(
    draft: JobDraft, task: type[Task], columns: list[Column], request: SuggestionRequest
) -> Recommendation | None:
    workload: Workload | WriterWorkload
    if task.continues_text and (writer := best_writer(draft)):
        workload, reason = writer
        alike = [each for each in BACKBONES.values() if each.writes]
    elif task.is_per_row and (best := best_backbone(draft, columns, request.tuning)):
        workload, reason = Workload.of(best[0], draft.rows, best[1].text), best[2]
        alike = [each for each in BACKBONES.values() if each.takes == best[0].takes]
    else:
        return None
    backbone, (tuning, seconds) = workload.backbone, _tuning_and_seconds(workload, request)
    others = [each.name for each in alike if each is not backbone]
    return Recommendation(
        backbone.name, backbone.title, reason, backbone.download_bytes, tuning, seconds, others
    )


def _tuning_and_seconds(
    workload: Workload | WriterWorkload, request: SuggestionRequest
) -> tuple[Tuning, dict[Effort, int]]:
    """Returns what trains at the effort that is asked for, and the time that each effort takes."""
    tunings = {effort: request.tuning or workload.best_tuning(effort) for effort in get_args(Effort)}
    seconds = {effort: tuning_seconds(workload, tuning, effort) for effort, tuning in tunings.items()}
    return tunings[request.effort], seconds


def _checked_job(
    draft: JobDraft, earlier: Preprocessing | None, memo: Memo | None
) -> tuple[Json, ResolvedJob, int]:
    """Returns the draft's job with its classes and monitor, what it resolves to, and its training rows."""
    job, done = {"data": draft.data, **draft.job}, FitCache(memo=memo or Memo())
    resolved = resolve(JobSettings(**job), draft.graph, draft.dataset, earlier, done)
    assert resolved.recipe.preprocessing is not None and done.fitted is not None
    (target,) = resolved.recipe.preprocessing.targets.values()
    _settle_classes(draft, target)
    monitor = target.monitor(done.fitted.validation)
    # A backbone's late epochs differ by a few right answers, so their count would pick one by luck.
    job["monitor"] = target.steadier(monitor) if "folds" in job or earlier else monitor
    training = done.fitted.training
    return job, resolved, example_count(resolved.recipe.preprocessing, training, training)


def _useful_columns(draft: JobDraft, task: type[Task], needed: set[str | None]) -> list[Column]:
    """Returns the input columns, and excludes ids, constants and leaks unless they are `needed`."""
    dataset, targets = draft.dataset, listed(draft.data.get("target"))
    barred = {dataset[name].name for name in (*targets, *draft.data.get("exclude", ()))}
    given = Dataset([each for each in dataset.columns if each.name not in barred - {*targets}])
    # A forecast sees only the past, where nothing leaks.
    codes = ("id", "constant") if task.is_timed else ("id", "constant", "leak")
    for finding in findings(given, targets):
        useless = sorted({*finding.columns} - needed)
        rest = [each for each in given.columns if each.name not in barred.union(useless)]
        if finding.code not in codes or not useless or not rest:
            continue
        if finding.code == "leak" and all(each.type in ("number", "category", "date") for each in rest):
            predicted, leaking = columns_of(dataset, targets), columns_of(dataset, useless)
            if task.is_only_rule(predicted, leaking, rest, is_weighted=finding.is_weighted):
                continue
        barred.update(useless)
        cause, verb = finding.message.partition(". ")[0], "is" if len(useless) == 1 else "are"
        draft.reasons.append(f"{cause}, so {listing(useless)} {verb} left out.")
    barred |= {each.name for each in dataset.columns if each.type in ("mask", "boxes")}
    draft.data["exclude"] = [name for name in dataset.names if name in barred - {*targets}]
    return [each for each in dataset.columns if each.name not in {*barred, draft.data.get("group")}]


def _other_task(draft: JobDraft, task: type[Task]) -> str | None:
    """Returns what the task may be instead, and gives the draft the reason for a choice that is in doubt."""
    names = listed(draft.data["target"])
    implied = implied_task(draft.dataset, columns_of(draft.dataset, names))
    if implied.task != task.task:
        return implied.task
    if implied.reason:
        draft.reasons.append(f"{listing(names)} {implied.reason}.")
    return implied.other_task


def _settle_classes(draft: JobDraft, target: Task) -> None:
    draft.data |= target.settings()
    if "positive" in draft.data:
        draft.reasons.append(f"The positive class is `{draft.data['positive']}`.")
    if "threshold" not in draft.data and target.has_rare_classes:
        draft.data["threshold"] = "balanced"
        draft.reasons.append(
            "Rare classes are chosen from a lower probability. The probabilities keep to the real rates."
        )
