"""Immutable, validated settings whose mistakes are reported in one line."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pointnudge.errors import PointnudgeError, unknown

_PART: dict[str, Any] = {"part": True}


def as_list(value: Any) -> Any:
    """A single value as a list of one, for fields that take either."""
    return value if isinstance(value, list | tuple) else [value]


def part(default: Any) -> Any:
    """A field for a group of settings that several classes share, such as an attack's view."""
    return Field(default, json_schema_extra=_PART)


class Settings(BaseModel):
    """Settings are given as one flat list of keys, also those that belong to a `part`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        for name, default in self._parts().items():
            if own := {key: values.pop(key) for key in default.defaults() if key in values}:
                values[name] = values.get(name, default).changed(**own)
        known = self.defaults()
        for key in values:
            if key not in known and key not in self._parts():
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

    @classmethod
    def _parts(cls) -> dict[str, Settings]:
        return {name: each.default for name, each in cls.model_fields.items() if each.json_schema_extra == _PART}

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Every key with its default."""
        found: dict[str, Any] = {}
        for name, each in cls.model_fields.items():
            found |= each.default.as_dict() if name in cls._parts() else {each.alias or name: each.default}
        return found

    @classmethod
    def described(cls, key: str) -> str:
        """What a key means, from the nearest class or part that says so."""
        owners = (*cls.__mro__, *map(type, cls._parts().values()))
        candidates = (getattr(owner, "model_fields", {}).get(key) for owner in owners)
        return next((each.description for each in candidates if each and each.description), "")

    def as_dict(self) -> dict[str, Any]:
        """Every key with its value."""
        found: dict[str, Any] = {}
        for name, value in self:
            found |= value.as_dict() if name in self._parts() else {name: value}
        return found

    def changed(self, **settings: Any) -> Self:
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | settings)
