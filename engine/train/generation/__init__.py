"""Continues a sequence of tokens with a network that predicts each next one."""

from engine.train.generation.causality import check_causal, probe_causal
from engine.train.generation.generator import Generator

__all__ = ["Generator", "check_causal", "probe_causal"]
