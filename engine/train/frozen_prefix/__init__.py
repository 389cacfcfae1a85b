"""Cuts a network at its frozen prefix, whose features need computing only once for each row."""

from engine.train.frozen_prefix.cutting import Cut, Prefix, find_cut
from engine.train.frozen_prefix.extractor import FeatureExtractor
from engine.train.frozen_prefix.suffix import Suffix

__all__ = ["Cut", "FeatureExtractor", "Prefix", "Suffix", "find_cut"]
