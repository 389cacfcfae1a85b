"""Turns a model document, which is JSON, into a network and a report."""

from engine.document.binding import Binding
from engine.document.catalogue import catalogue, templates
from engine.document.setup import ports, setup

__all__ = ["Binding", "catalogue", "ports", "setup", "templates"]
