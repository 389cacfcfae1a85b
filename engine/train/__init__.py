"""Offers training and prediction: losses, optimizers, schedules and the loop."""

from engine.train.augmentation import make_augmentation
from engine.train.detection_loss import DetectionLoss
from engine.train.early_stopping import make_early_stopping
from engine.train.examples import Examples
from engine.train.losses import make_loss
from engine.train.optimizers import make_optimizer
from engine.train.param_groups import make_param_group
from engine.train.predictor import Predictor
from engine.train.schedules import make_schedule
from engine.train.trainable import check_trainable
from engine.train.trainer import Diverged, Trainer
from engine.train.weight_update import make_averaging, make_clipping

__all__ = [
    "DetectionLoss",
    "Diverged",
    "Examples",
    "Predictor",
    "Trainer",
    "check_trainable",
    "make_augmentation",
    "make_averaging",
    "make_clipping",
    "make_early_stopping",
    "make_loss",
    "make_optimizer",
    "make_param_group",
    "make_schedule",
]
