"""The model document: JSON in, a network and a report out."""

from engine.document.binding import Binding
from engine.document.catalogue import catalogue, templates
from engine.document.setup import ports, setup

__all__ = ["Binding", "catalogue", "ports", "setup", "templates"]
