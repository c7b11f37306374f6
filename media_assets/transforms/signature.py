"""Whether a transform's function fits the inputs and outputs declared for it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from media_assets.errors import DefinitionError
from media_assets.nodes.inputs import Input
from media_assets.store.names import did_you_mean
from media_assets.transforms.outputs import Output


def check_parameters(name: str, function: Callable[..., Any], sets: Mapping[str, object]) -> bool:
    """Whether the function takes `ctx`."""
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise DefinitionError(
            f"{name} is async or a generator. A transform is a plain function that writes its outputs."
        )
    parameters = inspect.signature(function).parameters
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    seen: set[str] = set()
    for parameter in parameters.values():
        required = parameter.default is parameter.empty and parameter.kind not in (
            parameter.VAR_KEYWORD,
            parameter.VAR_POSITIONAL,
        )
        if required and parameter.name not in (*sets, "ctx"):
            raise DefinitionError(
                f"{name}: parameter {parameter.name!r} matches no input or output. "
                f"Declare it in @transform.{did_you_mean(parameter.name, sets)}"
            )
    for key, declared in sets.items():
        if not isinstance(declared, Input | Output):
            raise DefinitionError(
                f"{name}: {key}={declared!r} is no input or output. Wrap it, as in ma.MediaSetInput(...)."
            )
        if key == "ctx":
            raise DefinitionError(f"{name}: 'ctx' is the name of the context. Give {declared.name!r} another one.")
        if key not in parameters and not open_ended:
            raise DefinitionError(f"{name} has no parameter {key!r}. Add it, or drop it from @transform.")
        if declared.name in seen:
            raise DefinitionError(f"{name} names {declared.name!r} twice. Declare it once; an output can be read too.")
        seen.add(declared.name)
    return "ctx" in parameters
