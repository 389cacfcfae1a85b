"""Converts RNN, LSTM and GRU. A variant that the recurrent layers lack is unrolled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.formats.onnx_import.call import Call, operator
from engine.formats.onnx_import.errors import require
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.steps import Link, compact, constant, layer, linear
from engine.formats.onnx_import.values import Known, Rows
from engine.formats.onnx_import.views import join, pick, reshape
from engine.kernels.dtypes import FLOAT32, Array

GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 2, 3, 1]}  # PyTorch's, by their places in ONNX
DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
ACTIVATIONS = {"Sigmoid": "Sigmoid", "Tanh": "Tanh", "Relu": "ReLU", "Softsign": "Softsign"}
MAX_UNROLLED_LENGTH = 100


class Direction(NamedTuple):
    """Holds one direction of a recurrent op. Its weights have their gates in PyTorch's order."""

    weights: dict[str, Array]
    activations: list[str]
    backwards: bool
    name: str


@operator(*GATES)
def _recurrent(call: Call) -> list[Rows]:
    x, batch_first = call.rows(), bool(call["layout"])
    require(x.rank == 3)
    x = x.alone_at(0 if batch_first else 1)
    length, size, directions = x.sample[0], call.weight(2).shape[-1], _directions(call)
    require(call["hidden_size"] in (None, size))
    is_whole = not call.has(4) or (isinstance(call.value(4), Known) and set(call.setting("", 4)) == {length})
    state_shape = (x.batch, len(directions), size) if batch_first else (len(directions), x.batch, size)
    state = Rows(x.link, state_shape, x.batch, 0 if batch_first else 1)
    starts = [_start(call, which, state) for which in (5, 6)]
    usual = [["Tanh"], ["Relu"]] if call.op == "RNN" else [DEFAULT_ACTIVATIONS[call.op]]
    is_plain = (
        any(all(each.activations == names for each in directions) for names in usual)
        and (call.op != "GRU" or call["linear_before_reset"])
        and is_whole
        and not (any(starts) or call.wants(2) or call.has(7))
    )
    sequence, *finals = (
        _as_layer(call, x.link, directions)
        if is_plain
        else _unrolled(call, x.link, directions, starts, None if is_whole else _running(call, x))
    )
    sample = (length, len(directions), size)
    shape = (x.batch, *sample) if batch_first else (*sample[:2], x.batch, size)
    return [
        Rows(reshape(sequence, sample), shape, x.batch, 0 if batch_first else 2),
        *(state.holding(reshape(final, sample[1:])) for final in finals),
    ]


def _directions(call: Call) -> list[Direction]:
    require(call["direction"] in ("forward", "reverse", "bidirectional"))
    ways = [False, True] if call["direction"] == "bidirectional" else [call["direction"] == "reverse"]
    arrays = {"weight_ih": call.weight(1), "weight_hh": call.weight(2)}
    if call.has(3):
        arrays["bias_ih"], arrays["bias_hh"] = np.split(call.weight(3), 2, 1)
    order, count = GATES[call.op], len(DEFAULT_ACTIVATIONS[call.op])
    names = call["activations"] or DEFAULT_ACTIVATIONS[call.op] * 2
    require(set(names) <= ACTIVATIONS.keys(), "has an activation that its layer lacks")
    for array in arrays.values():
        require(array.shape[:2] == (len(ways), len(order) * call.weight(2).shape[2]))
        call.folding.spend(array.shape)

    def reordered(array: Array) -> Array:
        return array.reshape(len(order), -1)[order].reshape(array.shape)

    return [
        Direction(
            {key: reordered(array[which]) for key, array in arrays.items()},
            names[which * count : (which + 1) * count],
            backwards,
            f"{call.node.module or call.op.lower()}{'_reverse' * backwards}",
        )
        for which, backwards in enumerate(ways)
    ]


def _start(call: Call, which: int, state: Rows) -> Link | None:
    """Returns the initial state, or None for zeros."""
    if not call.has(which):
        return None
    value = call.value(which)
    if isinstance(value, Known) and not compact(value.array).any():
        return None
    require(value.shape == state.shape)
    return state.beside(value)


def _running(call: Call, x: Rows) -> Link:
    """Returns, as length × 1, whether a row's sequence reaches each position."""
    lengths = Term.given(call, 4).unsqueezed(1, 2)
    rows = x if x.axis == 0 else x.transposed((1, 0, 2))
    return rows.beside((lengths.counting(x.sample[0], 1, 3) < lengths).value)


def check_unrolled(steps: int) -> None:
    require(
        steps <= MAX_UNROLLED_LENGTH,
        f"has to be written out step by step, and has over {MAX_UNROLLED_LENGTH} steps",
    )


def _as_layer(call: Call, x: Link, directions: Sequence[Direction]) -> list[Link]:
    weights = {
        f"{key}_l0{'_reverse' * which}": array
        for which, direction in enumerate(directions)
        for key, array in direction.weights.items()
    }
    order = range(x.shape[0])[:: -1 if directions[0].backwards else 1]
    sequence = layer(
        call.op, pick(x, 0, order), weights=weights, source=call.known(1).source,
        hidden_size=call.weight(2).shape[2], bias=call.has(3), bidirectional=len(directions) == 2,
        **({"nonlinearity": directions[0].activations[0].lower()} if call.op == "RNN" else {}),
    )  # fmt: skip
    return [pick(sequence, 0, order), Link(sequence.step, 1)]


def _unrolled(
    call: Call, x: Link, directions: Sequence[Direction], starts: Sequence[Link | None], running: Link | None
) -> list[Link]:
    length, size = x.shape[0], call.weight(2).shape[2]
    check_unrolled(length)
    zeros, results = constant(np.zeros((1, size), FLOAT32)), []
    for which, direction in enumerate(directions):
        weights = direction.weights
        given = linear(x, weights["weight_ih"], weights.get("bias_ih"), f"{direction.name}_ih.weight")
        state = [zeros if start is None else pick(start, 0, [which]) for start in starts]
        peepholes = [
            layer("Parameter", weights={"weight": values[None]}, shape=(1, size))
            for values in (np.split(call.weight(7)[which], 3) if call.has(7) else ())
        ]
        outputs = {}
        for position in range(length)[:: -1 if direction.backwards else 1]:
            before, state = state, _step(call, direction, pick(given, 0, [position]), state, peepholes)
            outputs[position] = state[0]
            if running:
                goes_on = pick(running, 0, [position])
                outputs[position] = layer("Where", goes_on, state[0], zeros)
                state = [layer("Where", goes_on, new, old) for new, old in zip(state, before, strict=False)]
        sequence = join([outputs[position] for position in range(length)], 0)
        results.append([sequence, *state[: 2 if call.op == "LSTM" else 1]])
    return [join(parts, 1) for parts in zip(*results, strict=True)]


def _step(
    call: Call, direction: Direction, given: Link, state: list[Link], peepholes: list[Link]
) -> list[Link]:
    """Returns the next state, from the projection of one position."""
    hidden, size, weights = state[0], state[0].shape[1], direction.weights

    def recur(h: Link, rows: slice = slice(None), part: str = "hh") -> Link:
        bias = weights["bias_hh"][rows] if "bias_hh" in weights else None
        return linear(h, weights["weight_hh"][rows], bias, f"{direction.name}_{part}.weight")

    def act(which: int, *terms: Link) -> Link:
        return layer(
            ACTIVATIONS[direction.activations[which]], layer("Add", *terms) if terms[1:] else terms[0]
        )

    def parts(x: Link, *sizes: int) -> list[Link]:
        step = layer("Split", x, sizes=sizes, axis=1).step
        return [Link(step, which) for which in range(len(sizes))]

    def times(a: Link, b: Link) -> Link:
        return layer("Multiply", a, b)

    if call.op == "RNN":
        return [act(0, given, recur(hidden))]
    if call.op == "GRU":
        gates, new = parts(given, 2 * size, size)
        reset, keep = parts(act(0, gates, recur(hidden, slice(2 * size))), size, size)
        last = slice(2 * size, None), "hn"
        past = (
            times(reset, recur(hidden, *last))
            if call["linear_before_reset"]
            else recur(times(reset, hidden), *last)
        )
        candidate = act(1, new, past)
        return [layer("Add", candidate, times(keep, layer("Subtract", hidden, candidate)))]
    admit, keep, candidate, reveal = parts(layer("Add", given, recur(hidden)), *[size] * 4)
    admit, keep = (
        act(0, gate, *(times(p, state[1]) for p in peepholes[at : at + 1]))
        for gate, at in ((admit, 0), (keep, 2))
    )
    memory = layer("Add", times(keep, state[1]), times(admit, act(1, candidate)))
    return [times(act(0, reveal, *(times(p, memory) for p in peepholes[1:2])), act(2, memory)), memory]
