"""Immutable, validated settings whose mistakes are reported in one line."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from pointnudge.errors import PointnudgeError, unknown


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        known = [field.alias or name for name, field in type(self).model_fields.items()]
        for key in values:
            if key not in known:
                raise unknown(f"{self.title()} setting", key, known)
        try:
            super().__init__(**values)
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(cause := first.get("ctx", {}).get("error"), PointnudgeError):
                raise cause from None
            key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"][:2])[1:]
            given = "" if first["type"] == "missing" else f" = {first['input']!r}"
            raise PointnudgeError(f"{self.title()} setting {key}{given}: {first['msg'].lower()}") from None

    @classmethod
    def title(cls) -> str:
        return cls.__name__.lower()
