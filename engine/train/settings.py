"""The base of everything that a job configures by name."""

from typing import Any

from engine.fields import check_fields, config_of


class Settings:
    """A dataclass whose fields are checked when it is made."""

    def __post_init__(self) -> None:
        check_fields(self)

    def config(self) -> dict[str, Any]:
        """As JSON, with every default filled in."""
        return config_of(self)
