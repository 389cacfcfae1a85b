"""Lowers Winograd's convolution, in which a 3×3 window over 4×4 outputs takes 36 products, not 144.

Tiles and weights are transformed, multiplied point by point as matrices over the channels, and transformed
back. The batch goes a piece at a time, so that the transformed values never leave a core's cache.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from engine.kernels import expr
from engine.kernels.buffer import CACHE_LINE, Buffer, channels_last, outputs_last, row_major
from engine.kernels.dtypes import DType, Shape
from engine.kernels.expr import Expr
from engine.kernels.index import Index, grid, over, ravel
from engine.ops import toom_cook
from engine.ops.toom_cook import FOR_INPUTS, POINT_COUNT, Block, Map, Matrix, along_axes
from engine.ops.windows import Window, Windows, padded
from engine.plan import Program

# In multiply-adds: what it costs to transform and move one value of a tile, and one of the weights.
TILE_COST, WEIGHT_COST = 8, 32
MAX_RELATIVE_COST = 0.75  # of the plain convolution's cost


@dataclass(frozen=True)
class _Axis:
    window: Window
    length: int  # of the output

    @property
    def points(self) -> int:
        return POINT_COUNT if self.window.size > 1 else 1

    @property
    def outputs(self) -> int:
        """Returns the outputs of one tile. They lie as far apart as the taps, so dilated tiles interleave."""
        return self.points + 1 - self.window.size

    @property
    def tiles(self) -> tuple[int, int]:
        return -(-self.length // (self.outputs * self.window.dilation)), self.window.dilation

    @property
    def covered(self) -> int:
        return math.prod(self.tiles) * self.outputs

    def map(self, direction: Callable[[Matrix, list[Expr]], list[Expr]], matrix: Matrix) -> Map:
        return partial(direction, matrix) if self.points > 1 else list


class _Points:
    """Holds a matrix for each interpolation point."""

    def __init__(self, program: Program, points: Shape, rows: int, columns: int, dtype: DType) -> None:
        self.points, self.columns = points, columns + -columns % CACHE_LINE
        # The extra line keeps matrices whose size is a power of two from sharing a few cache sets.
        self.buffer = program.buffer(
            (math.prod(points), rows * self.columns + CACHE_LINE), dtype, row_major(2)
        )

    def at(self, point: Index, row: Index, column: Index) -> tuple[Index, Index]:
        return point, row * self.columns + column

    def load(self, point: Index, row: Index, column: Index) -> Expr:
        return expr.load(self.buffer, self.at(point, row, column))

    def block(self, row: Index, column: Index) -> Block:
        return {place: self.load(self._number(place), row, column) for place in _places(self.points)}

    def stores(self, block: Block, row: Index, column: Index) -> list[tuple[Buffer, Sequence[Index], Expr]]:
        return [(self.buffer, self.at(self._number(place), row, column), v) for place, v in block.items()]

    def _number(self, place: tuple[int, ...]) -> Index:
        return ravel([Index(offset=each) for each in place], self.points)


class _Tiles:
    """Indexes the tiles of some rows of the batch."""

    def __init__(self, axes: Sequence[_Axis], first_row: Index, rows: int) -> None:
        shape = (rows, *(count for axis in axes for count in axis.tiles))
        index = grid(shape)
        self.count, self.number, self._row = math.prod(shape), ravel(index, shape), first_row + index[0]
        self._axes = list(zip(axes, index[1::2], index[2::2], strict=True))

    def at(self, channel: Index, place: tuple[int, ...], margins: Sequence[int] = ()) -> tuple[Index, ...]:
        positions = (
            (tile * axis.outputs + within) * axis.window.dilation + phase + margin
            for (axis, tile, phase), within, margin in zip(
                self._axes, place, margins or [0] * len(place), strict=True
            )
        )
        return (self._row, channel, *positions)


class Winograd:
    """Lowers the passes of a convolution from an `image` to an `output` of these shapes."""

    def __init__(self, program: Program, windows: Windows, image: Shape, output: Shape) -> None:
        self.program, self.image, self.output = program, image, output
        self.forwards = [_Axis(*pair) for pair in zip(windows, output[2:], strict=True)]
        self.backwards = [_Axis(*pair) for pair in zip(windows, image[2:], strict=True)]
        self.points, self.taps = tuple(a.points for a in self.forwards), tuple(w.size for w in windows)

    @property
    def pays(self) -> bool:
        windows = [axis.window for axis in self.forwards]
        if not self.program.target.cuts_products or self.program.time or math.prod(self.points) > 36:
            return False
        if any(w.stride > 1 or w.size >= POINT_COUNT or max(w.before, w.after) >= w.span for w in windows):
            return False
        rows, inputs, outputs = *self.image[:2], self.output[1]
        tiles = rows * math.prod(count for axis in self.forwards for count in axis.tiles)
        each = tiles * (inputs * outputs + TILE_COST * (inputs + outputs)) + WEIGHT_COST * inputs * outputs
        plain = math.prod(self.output) * inputs * math.prod(self.taps)
        return math.prod(self.points) * each < MAX_RELATIVE_COST * plain

    def convolve(self, x: Buffer, weight: Buffer) -> Buffer:
        return self._slide(self.forwards, self._padded_image(x), weight)

    def spread(self, y: Buffer, weight: Buffer) -> Buffer:
        """Returns the image's gradient, by sliding the same windows, mirrored, over the output's."""
        output, source, *taps = grid(weight.shape)
        mirrored = [tap * -1 + (size - 1) for tap, size in zip(taps, self.taps, strict=True)]
        value = expr.load(weight, (output, source, *mirrored))
        turned = self.program.compute((source, output, *taps), value, outputs_last(len(weight.shape)))
        return self._slide(self.backwards, self._padded_output(y), turned)

    def weight_gradient(self, x: Buffer, grad: Buffer) -> Buffer:
        program, axes, inputs, outputs = self.program, self.forwards, self.image[1], self.output[1]
        x, grad, length = self._padded_image(x), self._padded_output(grad), self._piece_rows(axes)
        shape, order = (outputs, inputs, *self.taps), outputs_last(len(self.image))
        count = -(-self.image[0] // length)
        partials = program.buffer((count, *shape), x.dtype, (0, *(axis + 1 for axis in order)))
        for piece, tiles in self._pieces(axes):
            seen, wanted = self._transformed_image(x, tiles), self._transformed_output(grad, tiles)
            sums = _Points(program, self.points, inputs, outputs, x.dtype)
            point, source, output, tile = grid((math.prod(self.points), inputs, outputs, tiles.count))
            product = expr.dot(seen.load(point, tile, source), wanted.load(point, tile, output), [tile])
            program.write((sums.buffer, sums.at(point, source, output), product))
            maps = [a.map(toom_cook.from_points, toom_cook.for_taps(a.window.size)) for a in axes]
            block = along_axes(sums.block(source, output), maps)
            program.write(*((partials, (piece, output, source, *_fixed(t)), v) for t, v in block.items()))
        each, index = over(count), grid(shape)
        return program.compute(index, expr.reduce("sum", expr.load(partials, (each, *index)), [each]), order)

    def _slide(self, axes: Sequence[_Axis], x: Buffer, weight: Buffer) -> Buffer:
        program, (outputs, inputs) = self.program, weight.shape[:2]
        point, source, output = grid((math.prod(self.points), inputs, outputs))
        weights = _Points(program, self.points, inputs, outputs, x.dtype)
        taps = {tap: expr.load(weight, (output, source, *_fixed(tap))) for tap in _places(self.taps)}
        maps = [axis.map(toom_cook.to_points, toom_cook.for_taps(axis.window.size)) for axis in axes]
        program.write(*weights.stores(along_axes(taps, maps), source, output))

        order = channels_last(len(x.shape))
        result = program.buffer((x.shape[0], outputs, *(axis.covered for axis in axes)), x.dtype, order)
        for _, tiles in self._pieces(axes):
            seen, tile = self._transformed_image(x, tiles), over(tiles.count)
            sums = _Points(program, self.points, tiles.count, outputs, x.dtype)
            product = expr.dot(seen.load(point, tile, source), weights.load(point, source, output), [source])
            program.write((sums.buffer, sums.at(point, tile, output), product))
            maps = [a.map(toom_cook.from_points, toom_cook.for_outputs(a.outputs)) for a in axes]
            block = along_axes(sums.block(tiles.number, output), maps)
            program.write(*((result, tiles.at(output, place), value) for place, value in block.items()))
        if all(axis.covered == axis.length for axis in axes):
            return result
        index = grid((*result.shape[:2], *(axis.length for axis in axes)))
        return program.compute(index, expr.load(result, index), order)

    def _transformed_image(self, x: Buffer, tiles: _Tiles) -> _Points:
        channel = over(x.shape[1])
        block = {place: expr.load(x, tiles.at(channel, place)) for place in _places(self.points)}
        maps = [axis.map(toom_cook.to_points, FOR_INPUTS) for axis in self.forwards]
        return self._stored(along_axes(block, maps), x, tiles, channel)

    def _transformed_output(self, y: Buffer, tiles: _Tiles) -> _Points:
        channel, axes = over(y.shape[1]), self.forwards
        margins = [before for before, _ in self._output_padding()]
        places = _places([axis.outputs for axis in axes])
        block = {place: expr.load(y, tiles.at(channel, place, margins)) for place in places}
        maps = [axis.map(toom_cook.to_points, toom_cook.for_outputs(axis.outputs)) for axis in axes]
        return self._stored(along_axes(block, maps), y, tiles, channel)

    def _stored(self, block: Block, source: Buffer, tiles: _Tiles, channel: Index) -> _Points:
        result = _Points(self.program, self.points, tiles.count, source.shape[1], source.dtype)
        self.program.write(*result.stores(block, tiles.number, channel))
        return result

    def _piece_rows(self, axes: Sequence[_Axis]) -> int:
        """Returns a piece's rows: as many as fit the cache, but enough to repay a pass over the weights."""
        rows, inputs, outputs = *self.image[:2], self.output[1]
        fitting = (self.program.target.cache_elements or 0) / (math.prod(self.points) * (inputs + outputs))
        tiles = max(fitting, 2 * inputs * outputs / (inputs + outputs))
        wanted = min(rows, max(1, round(tiles / math.prod(n for axis in axes for n in axis.tiles))))
        return next((even for even in range(wanted, wanted // 4, -1) if rows % even == 0), wanted)

    def _pieces(self, axes: Sequence[_Axis]) -> Iterator[tuple[Index, _Tiles]]:
        length = self._piece_rows(axes)
        whole, rest = divmod(self.image[0], length)
        with self.program.pieces(whole) as piece:
            yield piece, _Tiles(axes, piece * length, length)
        if rest:
            yield Index(offset=whole), _Tiles(axes, Index(offset=whole * length), rest)

    def _padded_image(self, x: Buffer) -> Buffer:
        padding = [
            (axis.window.before, axis.covered + axis.window.span - 1 - axis.window.before - length)
            for axis, length in zip(self.forwards, self.image[2:], strict=True)
        ]
        return padded(self.program, x, ((0, 0), (0, 0), *padding), order=channels_last(len(x.shape)))

    def _padded_output(self, y: Buffer) -> Buffer:
        padding = ((0, 0), (0, 0), *self._output_padding())
        return padded(self.program, y, padding, order=channels_last(len(y.shape)))

    def _output_padding(self) -> list[tuple[int, int]]:
        """Returns enough padding for both gradients, which then share one buffer."""
        padding = []
        for forward, backward in zip(self.forwards, self.backwards, strict=True):
            window = forward.window
            reach = max(forward.covered, backward.covered + window.before)
            padding.append((window.span - 1 - window.before, reach - forward.length))
        return padding


def _places(sizes: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, sizes))


def _fixed(place: tuple[int, ...]) -> list[Index]:
    return [Index(offset=each) for each in place]
