"""Checks the settings that a sweep searches, and makes a trial's job request from their values."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from app.common.schema import Strict
from app.errors import Refusal
from app.jobs.spec import PLAIN_CONFIGS, TYPED_CONFIGS, JobRequest
from app.learning.spec import SEARCHABLE, JobData, Preprocess
from app.sweeps.spec import Range, canonical
from engine.errors import suggest
from engine.fields import schema_of

Json = dict[str, Any]

MAX_GRID_SIZE = 100_000

_WHOLE, _REAL, _OTHER = "integer", "number", "other"
_ABSENT = object()


@dataclass(frozen=True)
class Space:
    """A range is a dict of `low`, `high` and `log`, whose ends are ints if its values are to be."""

    job: Json
    domains: dict[str, Json | list[Any]]

    def job_with(self, values: Json) -> Json:
        job = copy.deepcopy(self.job)
        for path, value in values.items():
            *groups, key = path.split(".")
            holder = job
            for group in groups:
                holder[group] = holder.get(group) or {}
                holder = holder[group]
            holder[key] = copy.deepcopy(value)
        for group, types in TYPED_CONFIGS.items():
            if f"{group}.type" in values and _is_one_of(job[group]["type"], types):
                # `momentum` is for the trials with SGD, and `betas` for those with Adam.
                others = _fields(*types.values()).keys() - _fields(types[job[group]["type"]]).keys()
                job[group] = {key: value for key, value in job[group].items() if key not in others}
        picks_types = values.keys() & {"optimizer", "optimizer.type", "schedule", "schedule.type"}
        if picks_types and "schedule.cycle_momentum" not in values and _has_nothing_to_cycle(job):
            job["schedule"]["cycle_momentum"] = False
        for group in ("augmentation", "averaging", "clipping"):
            if any(path.startswith(f"{group}.") for path in values) and _is_no_op(
                job[group], PLAIN_CONFIGS[group]
            ):
                job[group] = None
        return job

    def own_values(self, resolved: Json) -> Json:
        """Returns those of the job's values that lie within the space."""
        found = {path: _value_at(resolved, path) for path in self.domains}
        return {
            path: inside for path, value in found.items() for inside in _matches(self.domains[path], value)
        }

    def corners(self) -> list[Json]:
        """Returns the first value of every setting, and the last."""
        ends = {
            path: domain if isinstance(domain, list) else [domain["low"], domain["high"]]
            for path, domain in self.domains.items()
        }
        return [{path: values[end] for path, values in ends.items()} for end in (0, -1)]

    def axes(self) -> dict[str, range | list[Any]]:
        """Returns every value of each setting, for a grid."""
        axes: dict[str, range | list[Any]] = {}
        for path, domain in self.domains.items():
            if isinstance(domain, dict) and not isinstance(domain["low"], int):
                raise Refusal(f"A grid cannot try every number in a range. Give `{path}` a list of values.")
            axes[path] = domain if isinstance(domain, list) else range(domain["low"], domain["high"] + 1)
        return axes

    @property
    def is_finite(self) -> bool:
        return all(isinstance(each, list) or isinstance(each["low"], int) for each in self.domains.values())

    @property
    def grid_size(self) -> int:
        return math.prod(map(len, self.axes().values()))


def checked_space(job: Json, asked: Mapping[str, Range | list[Any]], args: Json, inputs: list[str]) -> Space:
    """Returns the space that was asked for, or refuses it. `args` and `inputs` are the model's."""
    kinds = _searchable(JobRequest) | {f"data.{key}": kind for key, kind in _searchable(JobData).items()}
    preprocess = _kinds(Preprocess.model_json_schema())
    kinds |= {f"data.preprocess.{name}.{key}": kind for name in inputs for key, kind in preprocess.items()}
    for group, owner in PLAIN_CONFIGS.items():
        kinds |= {f"{group}.{key}": kind for key, kind in _fields(owner).items()}
    for group, types in TYPED_CONFIGS.items():
        names = asked.get(f"{group}.type", [(job.get(group) or {}).get("type")])
        owners = [types[name] for name in names if _is_one_of(name, types)] if isinstance(names, list) else []
        fields = _fields(*(owners or types.values())) | {"type": _OTHER}
        kinds |= {f"{group}.{key}": kind for key, kind in fields.items()}
    for name, value in args.items():
        kinds[f"args.{name}"] = _kind_of_arg(value, asked.get(f"args.{name}"))
    for path in asked:
        _check_path(path, kinds, job)
        if (group := path.partition(".")[0]) != path and group in asked:
            raise Refusal(f"`space` has both `{group}` and `{path}`, which is part of it. Keep one.")
        if path.startswith("schedule.") and not (job["schedule"] or "schedule.type" in asked):
            raise Refusal(f"`space` has `{path}`, but the job has no `schedule`. Give it one with a `type`.")
    return Space(job, {path: _domain(path, domain, kinds[path]) for path, domain in asked.items()})


def _check_path(path: str, kinds: Mapping[str, str], job: Json) -> None:
    group, _, key = path.partition(".")
    if path in kinds:
        if job["monitor"].endswith("loss") and (group == "loss" or path == "data.normalize"):
            raise Refusal(
                f"`{path}` changes what `{job['monitor']}` means, so the trials could not be compared. "
                "Set the job's `monitor` to another metric, such as `val_accuracy` or `val_rmse`."
            )
    elif group == "args" and key:
        names = [each.removeprefix("args.") for each in kinds if each.startswith("args.")]
        raise Refusal(f"`space` has `{path}`, but the model has no arg `{key}`. {suggest(key, names)}")
    elif group in (*TYPED_CONFIGS, *PLAIN_CONFIGS):
        keys = [each.removeprefix(f"{group}.") for each in kinds if each.startswith(f"{group}.")]
        raise Refusal(f"`space` has `{path}`, but the job's {group} has no `{key}`. {suggest(key, keys)}")
    elif path in ("args", "data", "data.preprocess"):
        raise Refusal(f"`{path}` cannot be searched as a whole. Name what is in it, as in `args.width`.")
    elif (
        path in JobRequest.model_fields
        or group == "init_from"
        or (group == "data" and key.partition(".")[0] in JobData.model_fields.keys() - {"preprocess"})
    ):
        reason = "It picks the validation rows too, and all" if path == "seed" else "All"
        raise Refusal(f"`{path}` cannot be searched. {reason} trials share it, so that their scores compare.")
    else:
        in_full = next((each for each in kinds if each.endswith(f".{path}")), path)
        raise Refusal(f"`space` has `{path}`, which is not a setting of a job. {suggest(in_full, kinds)}")


def _domain(path: str, asked: Range | list[Any], kind: str) -> Json | list[Any]:
    if isinstance(asked, list):
        return asked
    if kind == _OTHER:
        raise Refusal(f"`{path}` is not a number, so it takes a list of values and not a range.")
    if kind == _REAL:
        return asked.model_dump()
    if not _has_whole_ends(asked):
        raise Refusal(f"`{path}` takes whole numbers, but its range is from {asked.low:g} to {asked.high:g}.")
    return {"low": int(asked.low), "high": int(asked.high), "log": asked.log}


def _has_whole_ends(asked: Range) -> bool:
    return asked.low % 1 == asked.high % 1 == 0


def _kind_of_arg(value: Any, asked: Range | list[Any] | None) -> str:
    """Returns an arg's kind. A dropout of 0 is stored as a whole number, so the range has a say too."""
    if type(value) not in (int, float):
        return _OTHER
    return _WHOLE if isinstance(value, int) and isinstance(asked, Range) and _has_whole_ends(asked) else _REAL


def _kinds(schema: Json) -> dict[str, str]:
    """Returns whether each property of a JSON Schema is a real number, a whole number or neither."""
    kinds = {}
    for key, field in schema["properties"].items():
        types = [option.get("type") for option in field.get("anyOf", [field])]
        kinds[key] = next((kind for kind in (_REAL, _WHOLE) if kind in types), _OTHER)
    return kinds


def _fields(*owners: type) -> dict[str, str]:
    return {key: kind for owner in owners for key, kind in _kinds(schema_of(owner)).items()}


def _searchable(model: type[Strict]) -> dict[str, str]:
    kinds = _kinds(model.model_json_schema())
    return {key: kinds[key] for key, field in model.model_fields.items() if SEARCHABLE in field.metadata}


def _is_no_op(settings: Json, owner: type) -> bool:
    """Returns whether the settings do nothing. A job refuses that, but a trial may compare with it."""
    defaults = {key: schema["default"] for key, schema in schema_of(owner)["properties"].items()}
    return defaults | settings == defaults


def _has_nothing_to_cycle(job: Json) -> bool:
    """Returns whether the job pairs a one-cycle schedule with an optimizer that has no momentum."""
    return (_value_at(job, "optimizer.type"), _value_at(job, "schedule.type")) == ("Adagrad", "OneCycleLR")


def _is_one_of(name: Any, types: Mapping[str, type]) -> bool:
    return isinstance(name, str) and name in types


def _value_at(job: Json, path: str) -> Any:
    value: Any = job
    for key in path.split("."):
        value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value


def _matches(domain: Json | list[Any], value: Any) -> Iterator[Any]:
    """Yields the value as the domain spells it, if it is there: 0 may be 0.0."""
    is_number = type(value) in (int, float)
    if isinstance(domain, dict):
        if is_number and domain["low"] <= value <= domain["high"]:
            yield type(domain["low"])(value)
    elif value is not _ABSENT:
        for choice in domain:
            if canonical(choice) == canonical(value) or (
                is_number and type(choice) is not bool and choice == value
            ):
                yield choice
