"""Building a model from a class or a function, with arguments that were given as text."""

import argparse
import ast
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from pointnudge import plugins
from pointnudge.errors import PointnudgeError, unknown

_WORDS = {"true": True, "false": False, "none": None}
_NAMESPACES = ("args", "arg", "cfg", "cfgs", "conf", "config", "configs", "opt", "opts", "options", "params", "hparams")


def parse_arguments(text: str) -> dict[str, Any]:
    """`key=value,key=value`, where a value is a Python literal such as `[64,128]`, or else text."""
    arguments: dict[str, Any] = {}
    for item in filter(str.strip, re.split(r",(?=\s*[\w.-]+\s*=)", text)):
        key, equals, value = (part.strip() for part in item.partition("="))
        key = key.replace("-", "_")
        if not equals or key in arguments:
            raise PointnudgeError(f"model arguments must be key=value, each key once; {item.strip()!r} is not")
        try:
            arguments[key] = ast.literal_eval(value)
        except ValueError, SyntaxError:
            arguments[key] = _WORDS.get(value.lower(), value)
    return arguments


class Options(argparse.Namespace):
    """The `args` or `cfg` that many constructors take. It reads as a namespace and as a dictionary."""

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key, default)

    def keys(self) -> Any:
        return vars(self).keys()


def _nested(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """`arguments` with dotted keys gathered: into a namespace, or into a call if their stem names a class."""
    values = {}
    for stem in dict.fromkeys(key.partition(".")[0] for key in arguments):
        inner = {key.partition(".")[2]: value for key, value in arguments.items() if key.startswith(f"{stem}.")}
        value = arguments.get(stem)
        if isinstance(value, str) and ".py:" in value:
            values[stem] = construct(plugins.resolve(value, stay_importable=False), inner, value)
        else:
            values[stem] = Options(**_nested(inner)) if inner else value
    return values


def _bound(factory: Callable[..., Any], values: dict[str, Any], title: str) -> dict[str, Any]:
    """The keyword arguments for `factory`. Values that it has no parameter for go into its namespace."""
    parameters = inspect.signature(factory).parameters
    named = {
        name: each for name, each in parameters.items() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    keywords = {name: value for name, value in values.items() if name in named}
    others = {name: value for name, value in values.items() if name not in named}
    missing = [name for name, each in named.items() if each.default is each.empty and name not in keywords]
    namespace = next((name for name in (*missing, *(named if others else ())) if name in _NAMESPACES), None)
    if namespace is not None:
        keywords[namespace] = Options(**values | vars(keywords.get(namespace, Options())))
    elif others and any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        keywords |= others
    elif others:
        raise unknown(f"argument of {title}", next(iter(others)), named)
    if missing := [name for name in missing if name != namespace]:
        raise PointnudgeError(_needs(title, missing))
    return keywords


def _needs(title: str, names: list[str]) -> str:
    return f"{title} needs {', '.join(names)}: give --model-args {','.join(f'{name}=…' for name in names)}"


def missing_option(error: BaseException, title: str) -> PointnudgeError | None:
    """An error that names the argument to give, if `error` came from reading one that `Options` lacks."""
    if isinstance(error, AttributeError) and isinstance(error.obj, Options):
        return PointnudgeError(_needs(title, [str(error.name)]))
    return None


def construct(factory: Any, arguments: Mapping[str, Any], title: str) -> Any:
    """What `factory` returns for `arguments`."""
    if not callable(factory):
        raise PointnudgeError(f"{title} is a {type(factory).__name__}, not a class, a function or a module")
    keywords = _bound(factory, _nested(arguments), title)
    try:
        built = factory(**keywords)
        return built() if isinstance(built, type) else built  # some factories return a class
    except PointnudgeError:
        raise
    except (Exception, SystemExit) as error:
        failed = PointnudgeError(f"{title}() failed: {plugins.summary(error)}")
        raise missing_option(error, title) or failed from error
