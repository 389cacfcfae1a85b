"""Defines the base of everything that a job configures by name."""

from typing import Any, ClassVar

from engine.fields import check_fields, config_of


class Settings:
    """Settings are a dataclass whose fields are checked when it is made."""

    has_kinds: ClassVar[bool] = True  # and so a `type` in its JSON

    def __post_init__(self) -> None:
        check_fields(self)

    def config(self) -> dict[str, Any]:
        """Returns the settings as JSON, with every default filled in."""
        return {key: value for key, value in config_of(self).items() if key != "type" or self.has_kinds}
