import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance

from engine import EngineError, Graph, ops
from engine.checks.training import build
from engine.core.session import Session
from engine.train import Examples, Trainer, make_augmentation, make_loss, make_optimizer
from engine.train.augmentation import ANGLES, Augmenter, Draws, PixelScaling
from engine.train.examples import Windows
from tests.support.data import assert_identical, assert_within, chain, layer

ROWS, HEIGHT, WIDTH = 6, 9, 14
RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.random((ROWS, 3, HEIGHT, WIDTH), np.float32)
MASKS = RANDOM.integers(0, 4, (ROWS, HEIGHT, WIDTH))
DRAWS = Draws(*RANDOM.random((len(Draws._fields), ROWS, 1, 1), np.float32))
EVERYTHING = {"flip": "both", "crop": 0.6, "shift": 0.2, "rotation": 40, "colour": 0.3, "cutout": 0.3}


def augmented(backend, config, images=IMAGES, levels=None):
    settings = make_augmentation(config)
    with Graph().as_default():
        draws = Draws(*map(ops.constant, DRAWS))
        image = settings.image(ops.constant(images), levels or PixelScaling(), draws)
        mask = settings.mask(ops.constant(MASKS), draws)
    return Session(backend).compile([image, mask]).run()


def test_flips_and_shifts_move_whole_pixels_and_mirror_the_edges(backend):
    images, masks = augmented(backend, {"flip": "both", "shift": 0.2})
    for row in range(ROWS):
        down, right = int(DRAWS.shift_y[row].item() * 5), int(DRAWS.shift_x[row].item() * 7)
        flips = [axis for axis, draw in ((1, DRAWS.flip_y), (2, DRAWS.flip_x)) if draw[row] < 0.5]
        for ours, given in ((images[row], IMAGES[row]), (masks[row, None], MASKS[row, None])):
            padded = np.pad(given, [(0, 0), (2, 2), (3, 3)], "reflect")
            expected = np.flip(padded[:, down : down + HEIGHT, right : right + WIDTH], flips)
            np.testing.assert_array_equal(ours, expected)


def test_crops_and_rotations_agree_with_pytorch_s_affine_sampling(backend):
    images, masks = augmented(backend, {"crop": 0.6, "rotation": 40})
    draws = Draws(*(draw.ravel().astype(np.float64) for draw in DRAWS))
    angle, kept = (
        np.radians(np.linspace(-40, 40, ANGLES))[(draws.angle * ANGLES).astype(int)],
        1 - 0.4 * draws.zoom,
    )
    cos, sin, aspect = np.cos(angle) * kept, np.sin(angle) * kept, (HEIGHT - 1) / (WIDTH - 1)
    right, down = (
        (draw - 0.5) * (1 - kept) * size * 2 / (size - 1)
        for draw, size in ((draws.crop_x, WIDTH), (draws.crop_y, HEIGHT))
    )
    theta = torch.tensor(np.array([[cos, -sin * aspect, right], [sin / aspect, cos, down]])).permute(2, 0, 1)
    grid = torch.nn.functional.affine_grid(theta, IMAGES.shape, align_corners=True)

    def sampled(values, mode):
        return torch.nn.functional.grid_sample(torch.tensor(values).double(), grid, mode, "reflection", True)

    assert_within(images, sampled(IMAGES, "bilinear"), 1e-5)
    np.testing.assert_array_equal(masks, sampled(MASKS[:, None], "nearest")[:, 0])


def test_colour_agrees_with_pillow_under_any_scaling(backend):
    pixels = (IMAGES * 60 + 90).astype(np.uint8)  # Mid-tones, since Pillow clips.
    mean, std = np.reshape([[0.4, 0.5, 0.6], [0.2, 0.3, 0.1]], (2, 3, 1, 1))
    scaled = ((pixels / 255 - mean) / std).astype(np.float32)
    ours, masks = augmented(backend, {"colour": 0.4}, scaled, PixelScaling(mean.ravel(), std.ravel()))
    np.testing.assert_array_equal(masks, MASKS)
    for row in range(ROWS):
        image = Image.fromarray(pixels[row].transpose(1, 2, 0))
        steps = {"Brightness": DRAWS.brightness, "Color": DRAWS.saturation, "Contrast": DRAWS.contrast}
        for name, draw in steps.items():
            image = getattr(ImageEnhance, name)(image).enhance(0.6 + 0.8 * draw[row].item())
        # Pillow rounds down to a whole level after each of the three.
        np.testing.assert_allclose((ours[row] * std + mean) * 255, np.moveaxis(np.array(image), 2, 0), atol=4)


def test_cutout_blanks_one_patch_of_each_image(backend):
    images, _ = augmented(backend, {"cutout": 0.5})
    for ours, given in zip(images, IMAGES, strict=True):
        rows, columns = (np.flatnonzero((ours == 0).any(axes)) for axes in ((0, 2), (0, 1)))
        assert 2 <= len(rows) <= 5
        assert 3 <= len(columns) <= 7
        expected = given.copy()
        expected[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = 0
        np.testing.assert_array_equal(ours, expected)


def test_an_augmentation_that_changes_nothing_is_refused():
    with pytest.raises(EngineError, match="changes nothing"):
        make_augmentation({"crop": 1})


def unchanging(device, images, target, loss, augmenter):
    """A trainer whose network gives its input back, and never learns otherwise."""
    network = build(
        chain(layer("x", "Input", shape=list(images.shape[1:])), layer("same", "PReLU", init=1.0))
    )
    return Trainer(
        network,
        Examples({"x": images}, {"same": target}),
        loss=make_loss({"type": loss}),
        optimizer=make_optimizer({"type": "SGD", "lr": 0}),
        batch_size=ROWS,
        shuffle=False,
        augmenter=augmenter,
        device=device,
    )


def test_masks_and_copies_follow_their_image_in_the_step():
    one_hot = np.eye(4, dtype=np.float32)[MASKS].transpose(0, 3, 1, 2).copy()
    moves = make_augmentation({"flip": "both", "shift": 0.3})
    for masks, follows in ((["same"], True), ([], False)):
        trainer = unchanging(
            "cpu", one_hot, MASKS, "CrossEntropyLoss", Augmenter(moves, {"x": PixelScaling()}, masks)
        )
        assert (trainer.advance(1).accuracy == 1) == follows
    copying = Augmenter(make_augmentation(EVERYTHING), {"x": PixelScaling()}, copies={"same": "x"})
    assert unchanging("cpu", IMAGES, IMAGES, "MSELoss", copying).advance(1).loss == 0


def test_every_step_draws_anew_and_a_resumed_run_draws_the_same(backend):
    augmenter = Augmenter(make_augmentation(EVERYTHING), {"x": PixelScaling()})
    whole, resumed = (unchanging(backend, IMAGES, IMAGES, "MSELoss", augmenter) for _ in range(2))
    first = whole.advance(1).loss
    resumed.restore(whole.state())
    assert first != whole.advance(1).loss == resumed.advance(1).loss


def test_windows_train_and_predict_as_their_copies_do(backend):
    table, starts = np.random.default_rng(1).random((20, 2), np.float32), np.array([0, 3, 4, 15, 9])
    copies = np.stack([table[start : start + 5] for start in starts])

    def trained(inputs):
        flat = layer("flat", "Flatten")
        network = build(chain(layer("x", "Input", shape=[5, 2]), flat, layer("y", "Linear", out_features=2)))
        examples = Examples({"x": inputs}, {"y": table[:5]})
        sgd, loss = make_optimizer({"type": "SGD"}), make_loss({"type": "MSELoss"})
        trainer = Trainer(network, examples, loss=loss, optimizer=sgd, batch_size=3, device=backend)
        trainer.advance(2)
        return trainer.weights() | trainer.predictor.run(examples)

    assert_identical(trained(Windows(table, starts, 5)), trained(copies))
    with pytest.raises(EngineError, match="0 to 14"):
        Windows(table, starts, 6)
