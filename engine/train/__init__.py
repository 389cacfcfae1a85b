"""Training and prediction: losses, optimizers and the loop."""

from engine.train.examples import Examples
from engine.train.losses import make_loss
from engine.train.optimizers import make_optimizer
from engine.train.predictor import Predictor
from engine.train.trainer import Diverged, Trainer, check_trainable

__all__ = ["Diverged", "Examples", "Predictor", "Trainer", "check_trainable", "make_loss", "make_optimizer"]
