"""Turns an exception of a task, a scorer or a training worker into a refusal."""

from app.common.disk import disk_full_behind
from app.errors import Refusal
from engine.errors import EngineError


def refusal_for(error: Exception, memory_advice: str = "") -> Refusal | None:
    """Returns what to tell the user, in a form that a pipe can carry, or None if the error is a bug."""
    if full := disk_full_behind(error):
        return full
    if isinstance(error, Refusal | EngineError):
        return Refusal(str(error))
    if isinstance(error, MemoryError):
        return Refusal(f"There is not enough memory for this. {memory_advice}".rstrip())
    if isinstance(error, OSError):  # Its whole text would name a path on the server.
        return Refusal(f"Data could not be read or written: {error.strerror or error}.")
    return None
