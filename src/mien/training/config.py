"""A TOML file of what to train. Options on the command line go before it."""

import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from mien.errors import invalid
from mien.formats.limits import reading
from mien.formats.tables import read_text
from mien.manifests import Frozen


class Config(Frozen):
    model: str | None = None
    preset: str | None = None
    targets: list[str] = []
    modalities: list[str] = []
    settings: dict[str, Any] = {}
    """The `[settings]` table, and any key at the top that is none of the above."""

    @classmethod
    def read(cls, path: Path | None) -> Self:
        if path is None:
            return cls()
        with reading(path, "TOML"):
            keys = tomllib.loads(read_text(path))
            loose = {key: keys.pop(key) for key in list(keys) if key not in cls.model_fields}
            keys["settings"] = loose | keys.get("settings", {})
        try:
            return cls.model_validate(keys)
        except ValidationError as error:
            raise invalid(f"{path} key", error) from error
