"""Continues a prompt, in a scoring process. The server follows and stops it through two files."""

from pathlib import Path
from typing import Any

from app.inference.predicting import Model
from app.learning.writing import Sampling

TEXT_FILE = "text"
"""This file grows with the text, as UTF-8."""
WANTED_FILE = "wanted"
"""Writing stops once this file is gone. Ending the process would lose all that it has compiled."""


def generate(model: Model, prompt: str, sampling: Sampling, folder: Path) -> dict[str, Any]:
    writer, parts = model.preprocessing(None).writer(), []
    assert model.generator is not None
    with (folder / TEXT_FILE).open("ab", buffering=0) as file:
        for part in writer.write(model.generator.tokens, prompt, sampling):
            parts.append(part)
            file.write(part.encode())
            if not (folder / WANTED_FILE).exists():
                break
    return writer.reply(prompt, sampling, parts)
