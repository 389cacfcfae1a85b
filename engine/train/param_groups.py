"""Gives groups of parameters a learning rate and a weight decay of their own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from engine.core.variable import Variable
from engine.fields import About, construct
from engine.layers.layer import Layer
from engine.train.freezing import states_under
from engine.train.settings import Settings


@dataclass(unsafe_hash=True)
class ParamGroup(Settings):
    lr_scale: Annotated[float, About("Its learning rate, as a multiple of the job's.", above=0)] = 1.0
    weight_decay: Annotated[
        float | None, About("Its weight decay. By default, the optimizer's.", minimum=0)
    ] = None

    has_kinds = False


def make_param_group(config: Mapping[str, Any]) -> ParamGroup:
    return construct(ParamGroup, config)


def groups_by_param(network: Layer, groups: Mapping[str, ParamGroup]) -> dict[Variable, ParamGroup]:
    """Returns the group of each parameter under one of the paths. Of several, the longest path holds."""
    paths = sorted(groups, key=lambda path: (path != "*", len(path)))
    return {state: groups[path] for path in paths for state in states_under(network, path, "param_groups")}
