"""What attacks and defences share: settings, a name, and look-up from a SPEC."""

import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

from pointnudge.core import plugins
from pointnudge.core.fingerprints import code_of, fingerprint
from pointnudge.core.settings import Settings
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.networks.checkpoints import weights_path


class Method(Settings):
    """Any class in `package` that sets its own `name` can be asked for by that name."""

    name: ClassVar[str] = ""
    kind: ClassVar[str]
    package: ClassVar[str]

    @classmethod
    def title(cls) -> str:
        return vars(cls).get("name") or cls.__name__

    @classmethod
    def registered(cls) -> dict[str, type[Self]]:
        found = {}
        for info in pkgutil.iter_modules(import_module(cls.package).__path__):
            for value in vars(import_module(f"{cls.package}.{info.name}")).values():
                if isinstance(value, type) and issubclass(value, cls) and vars(value).get("name"):
                    found[value.name] = value
        return dict(sorted(found.items()))

    @classmethod
    def parse(cls, spec: "str | Self") -> Self:
        """A method from `name` or `name:key=value,key=value`, where the name may be `file.py:Class`."""
        if isinstance(spec, cls):
            return spec
        if not isinstance(spec, str):
            raise PointnudgeError(f"the {cls.kind} must be a SPEC or an instance of {cls.__name__}, not {spec!r}")
        file, mark, rest = spec.partition(".py:") if ".py:" in spec.partition("=")[0] else ("", "", spec)
        name, _, settings = (part.strip() for part in rest.partition(":"))
        if file or plugins.is_reference(name):
            chosen = plugins.resolve(file + mark + name)
            if not (isinstance(chosen, type) and issubclass(chosen, cls)):
                raise PointnudgeError(f"{file}{mark}{name} is not a subclass of pointnudge.{cls.__name__}")
        elif (chosen := cls.registered().get(name)) is None:
            raise unknown(cls.kind, name, cls.registered())
        return chosen(**parse_settings(settings))

    def changed(self, **settings: Any) -> Self:
        return type(self)(**self.model_dump(exclude_unset=True) | settings)

    def __str__(self) -> str:
        """The SPEC, with the settings that differ from the defaults."""
        settings = ",".join(f"{key}={value}" for key, value in self.model_dump(exclude_defaults=True).items())
        return self.title() + (f":{settings}" if settings else "")

    def fingerprint(self) -> str:
        weights: str | Path | None = getattr(self, "weights", None)
        content = None if weights is None else weights_path(weights).read_bytes()
        return fingerprint(code_of(type(self)), self.model_dump_json(), content)


def parse_settings(text: str) -> dict[str, str | None]:
    """`key=value,key=value` as a dictionary; the value `none` is None."""
    settings: dict[str, str | None] = {}
    for item in filter(str.strip, text.split(",")):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals or key in settings:
            raise PointnudgeError(f"settings must be key=value, each key once; {item.strip()!r} is not")
        settings[key.replace("-", "_")] = None if value.lower() == "none" else value
    return settings
