import numpy as np
import pytest
import torch

from engine import Graph, ops
from engine.backends.numpy import NumpyBackend
from engine.checks.training import build
from engine.core.session import Session
from engine.train import Examples, Trainer, make_augmentation, make_loss, make_optimizer
from engine.train.augmentation import Augmenter, Draws, PixelScaling
from engine.train.box_grid import IGNORED_BOX, NO_BOX
from engine.train.losses import LossMeter
from tests.engine.support.oracle import assert_op_agrees
from tests.support.data import assert_within, chain, layer

PADDING = [0, 0, 0, 0, NO_BOX]
TARGETS = np.array(
    [
        # Two with one centre, a tiny one, and a crowd.
        [
            [0, 0, 1, 1, 0],
            [0.3, 0.25, 0.7, 0.75, 1],
            [0.9, 0.02, 0.93, 0.05, 1],
            [0, 0.5, 0.6, 1, IGNORED_BOX],
        ],
        [PADDING] * 4,
        # The second has left the view.
        [[0.1, 0.3, 0.45, 0.9, 1], [0, 0, 0, 0, 0], PADDING, PADDING],
    ],
    np.float32,
)
OUTPUTS = np.random.default_rng(0).normal(size=(3, 6, 5, 7)).astype(np.float32)
OUTPUTS[:, :2] = OUTPUTS[:, :2] * 2 + 3
LOSS = make_loss({"type": "DetectionLoss", "box_weight": 2})


def iou_and_giou(boxes, box):
    def area(low, high):
        return (high - low).clamp(min=0).prod(-1)

    shared = area(torch.maximum(boxes[:, :2], box[:2]), torch.minimum(boxes[:, 2:], box[2:]))
    hull = area(torch.minimum(boxes[:, :2], box[:2]), torch.maximum(boxes[:, 2:], box[2:]))
    union = area(boxes[:, :2], boxes[:, 2:]) + area(box[:2], box[2:]) - shared
    return shared / union, shared / union - (hull - union) / hull


def torch_image_loss(output, target):
    _, rows, columns = output.shape
    cells = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1) + 0.5
    logits, offsets, sides = output.flatten(1).T.split(2, 1)
    found = torch.cat([cells + offsets - 2 * sides.exp(), cells + offsets + 2 * sides.exp()], 1)
    best, misfit = torch.zeros(len(cells)), torch.zeros(len(cells))
    scores, in_crowd = torch.zeros_like(logits), torch.zeros(len(cells), dtype=torch.bool)
    for *corners, label in target.tolist():
        box = torch.tensor(corners) * torch.tensor([columns, rows] * 2)
        if label == IGNORED_BOX:
            in_crowd |= ((cells > box[:2]) & (cells < box[2:])).all(1)
        elif box[2] > box[0]:
            iou, giou = iou_and_giou(found, box)
            distance = (
                (cells - (box[:2] + box[2:]) / 2) ** 2 / (0.16 * (box[2:] - box[:2])).clamp(min=0.25)
            ).sum(1)
            iou = (iou.detach() + 0.01) * (distance < 5)
            rank = (merit := (-distance / 2).exp() * iou**2) / merit.max()
            wins, best = rank > best, torch.maximum(rank, best)
            scores[wins] = 0
            scores[wins, int(label)] = rank[wins] * iou.max() / 1.01
            misfit = torch.where(wins, (1 - giou) * rank / rank.sum(), misfit)
    focal = torch.nn.functional.binary_cross_entropy_with_logits(logits - 4.6, scores, reduction="none")
    focal = focal * ((logits - 4.6).sigmoid() - scores) ** 2
    return focal[(best > 0) | ~in_crowd].sum() + 2 * misfit.sum()


def test_the_loss_and_its_gradient_agree_with_pytorch(backend):
    assert_op_agrees(
        backend,
        [OUTPUTS],
        lambda output: LOSS(output, ops.constant(TARGETS)),
        lambda output: sum(map(torch_image_loss, output, TARGETS)) / (5 + 3),
    )


def test_the_losses_of_a_batch_s_parts_make_up_the_whole():
    rows, whole = (
        [slice(row, row + 1) for row in range(3)],
        LOSS(*map(ops.constant, (OUTPUTS, TARGETS))).numpy(),
    )
    shares = [
        LOSS.of_share(*map(ops.constant, (OUTPUTS[row], TARGETS[row], TARGETS))).numpy() for row in rows
    ]
    assert np.mean(shares) == pytest.approx(whole)
    assert LossMeter(LOSS)(OUTPUTS, TARGETS) == pytest.approx(whole)


def moved(backend, config, box, rows=12, height=60, width=90):
    """Images of the ellipse in a box, and that box, both augmented."""
    y, x = (np.indices((height, width)) + 0.5) / np.reshape((height, width), (2, 1, 1))
    x0, y0, x1, y1 = box
    image = np.hypot((2 * x - x0 - x1) / (x1 - x0), (2 * y - y0 - y1) / (y1 - y0)) < 1
    settings, random = make_augmentation(config), np.random.default_rng(0)
    with Graph().as_default():
        draws = Draws(*map(ops.constant, random.random((len(Draws._fields), rows, 1, 1), np.float32)))
        images = ops.constant(np.tile(image, (rows, 1, 1, 1)), "float32")
        boxes = ops.constant(np.tile([[*box, 1], PADDING], (rows, 1, 1)), "float32")
        both = [
            settings.image(images, PixelScaling(), draws, mirrors=False),
            settings.boxes(boxes, height, width, draws=draws),
        ]
    return Session(backend).compile(both).run()


def test_boxes_move_with_their_images(backend):
    config = {"flip": "both", "crop": 0.9, "scale": 0.2, "shift": 0.05, "rotation": 40}
    images, boxes = moved(backend, config, (0.3, 0.38, 0.58, 0.58))
    for (image,), (box, padding) in zip(images, boxes, strict=True):
        y, x = np.nonzero(image > 0.5)
        np.testing.assert_allclose(
            box * (90, 60, 90, 60, 1), [x.min(), y.min(), x.max() + 1, y.max() + 1, 1], atol=1
        )
        assert padding.tolist() == PADDING


def test_an_object_that_leaves_the_view_loses_its_box_and_has_no_mirror_image():
    images, boxes = moved(NumpyBackend(), {"shift": 0.4}, (0, 0.4, 0.2, 0.6))
    is_gone = boxes[:, 0, 2] == 0
    assert 0 < is_gone.sum() < len(boxes)
    for (image,), (box, _) in zip(images[~is_gone], boxes[~is_gone], strict=True):
        (x,) = np.nonzero(image.any(axis=0))
        np.testing.assert_allclose(box[[0, 2]] * 90, [x.min(), x.max() + 1], atol=1e-3)
    assert images[is_gone].sum(axis=(1, 2, 3)).max() < images.sum(axis=(1, 2, 3)).max() / 4


def test_every_backend_takes_the_same_augmented_steps(backend):
    images = np.random.default_rng(0).random((3, 3, 10, 14), np.float32)
    settings = make_augmentation({"flip": "both", "scale": 0.3, "shift": 0.2})

    def trained(device):
        trainer = Trainer(
            build(
                chain(
                    layer("x", "Input", shape=[3, 10, 14]),
                    layer("head", "Conv2d", out_channels=6, kernel_size=2, stride=2),
                )
            ),
            Examples({"x": images}, {"head": TARGETS}),
            loss=LOSS,
            optimizer=make_optimizer({"type": "SGD", "lr": 0.1}),
            augmenter=Augmenter(settings, {"x": PixelScaling()}, boxes={"head": (10, 14)}),
            device=device,
        )
        for _ in range(3):
            trainer.advance(1)
        return trainer.weights()["head.weight"]

    assert_within(trained(backend), trained("numpy"), 1e-4)
