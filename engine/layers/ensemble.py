"""Keeps the tensors of several copies of one network under one set of names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from engine.core.variable import Variable
from engine.layers.layer import Layer
from engine.layers.network import Network

T = TypeVar("T")


class Ensemble(Layer):
    """Holds networks whose outputs are averaged. Member 0's `fc.weight` is saved as `members.0.fc.weight`.

    Each member stays a plain network that knows nothing of the others. A lone one keeps its own names.
    """

    networks: list[Network]

    def __init__(self, networks: Sequence[Network]) -> None:
        vars(self).update(networks=list(networks))  # Plain assignment would change the members' paths.

    def named_states(self) -> dict[str, Variable]:
        return of_all_members([network.named_states() for network in self.networks])


def of_all_members(members: Sequence[Mapping[str, T]]) -> dict[str, T]:
    """Returns the members' tensors by the names that the ensemble saves them under."""
    return {
        prefix + name: tensor
        for prefix, tensors in zip(member_prefixes(len(members)), members, strict=True)
        for name, tensor in tensors.items()
    }


def of_member(tensors: Mapping[str, T], number: int, members: int) -> dict[str, T]:
    """Returns one member's tensors of an ensemble's, by the names that the member has for them.

    The tensors of a plain network serve any member.
    """
    prefix = member_prefixes(members)[number % members]
    return {name.removeprefix(prefix): each for name, each in tensors.items() if name.startswith(prefix)}


def count_members(names: Iterable[str]) -> int:
    """Returns how many members these tensors would be of, judging by their names alone."""
    found = (re.match(r"members\.[0-9]+\.", name) for name in names)
    return max(1, len({each[0] for each in found if each}))


def member_prefixes(members: int) -> list[str]:
    return [f"members.{number}." for number in range(members)] if members > 1 else [""]
