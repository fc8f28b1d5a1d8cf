"""What attacks and defences share: settings, a name, and look-up from a SPEC."""

from typing import ClassVar, Self

from pointnudge import plugins
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.settings import Settings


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
        found = {each.name: each for each in plugins.subclasses_in(cls.package, cls) if vars(each).get("name")}
        return dict(sorted(found.items()))

    @classmethod
    def parse(cls, spec: str | Self) -> Self:
        """A method from `name` or `name:key=value,key=value`, where the name may be `file.py:Class`."""
        if isinstance(spec, cls):
            return spec
        if not isinstance(spec, str):
            raise PointnudgeError(f"the {cls.kind} must be a SPEC or an instance of {cls.__name__}, not {spec!r}")
        name, settings = plugins.split(spec)
        if "." not in name:
            name, _, settings = spec.partition(":")
        if plugins.is_reference(name := name.strip()):
            chosen = plugins.resolve(name)
            if not (isinstance(chosen, type) and issubclass(chosen, cls)):
                raise PointnudgeError(f"{name} is not a subclass of pointnudge.{cls.__name__}")
        elif (chosen := cls.registered().get(name)) is None:
            raise unknown(cls.kind, name, cls.registered())
        return chosen(**parse_settings(settings))

    def __str__(self) -> str:
        """The SPEC, with the settings that differ from the defaults."""
        defaults = self.defaults()
        given = [f"{key}={value}" for key, value in self.as_dict().items() if value != defaults[key]]
        return self.title() + (f":{','.join(given)}" if given else "")


def parse_settings(text: str) -> dict[str, str | None]:
    """`key=value,key=value` as a dictionary; the value `none` is None."""
    settings: dict[str, str | None] = {}
    for item in filter(str.strip, text.split(",")):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals or key in settings:
            raise PointnudgeError(f"settings must be key=value, each key once; {item.strip()!r} is not")
        settings[key.replace("-", "_")] = None if value.lower() == "none" else value
    return settings
