"""Whether a transform's function fits the inputs, outputs and resources that there are for it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from media_assets.errors import DefinitionError
from media_assets.nodes.inputs import Input
from media_assets.store.names import did_you_mean
from media_assets.transforms.outputs import Output
from media_assets.versioning.resources import Resource

Parameters = Mapping[str, bool]
"""Those that are left for resources, and whether each is required."""


def check_signature(name: str, function: Callable[..., Any], *given: str, keywords: Iterable[str] = ()) -> Parameters:
    try:
        signature = inspect.signature(function)
        bound = signature.bind_partial(*given, **dict.fromkeys(keywords)).arguments
    except ValueError:  # a built-in, which tells nothing
        return {}
    except TypeError as error:
        shown = ", ".join([*given, *(f"{keyword}=…" for keyword in keywords)])
        raise DefinitionError(f"{name} cannot be called as f({shown}): {error}. Change its parameters.") from None
    return {
        each.name: each.default is each.empty
        for each in signature.parameters.values()
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        if each.name not in (*bound, *getattr(function, "keywords", ()))
    }


def named_resources(name: str, left: Iterable[Parameters], resources: Mapping[str, Resource]) -> dict[str, Resource]:
    parameters = sorted(each for function in left for each in function.items())
    for missing in (key for key, is_required in parameters if is_required and key not in resources):
        raise DefinitionError(
            f"{name}: parameter {missing!r} matches no input or output, and no resource. Declare it, or pass it in "
            f"resources= of to_definitions.{did_you_mean(missing, resources)}"
        )
    return {key: resources[key] for key, _ in parameters if key in resources}


def check_parameters(name: str, function: Callable[..., Any], sets: Mapping[str, object]) -> Parameters:
    """For a function of whole sets. `ctx` is among those that are left."""
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise DefinitionError(
            f"{name} is async or a generator. A transform is a plain function that writes its outputs."
        )
    parameters = inspect.signature(function).parameters
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    seen: set[str] = set()
    left = {key: is_required for key, is_required in check_signature(name, function).items() if key not in sets}
    for key, declared in sets.items():
        if not isinstance(declared, Input | Output):
            raise DefinitionError(
                f"{name}: {key}={declared!r} is no input or output. Wrap it, as in ma.MediaSetInput(...)."
            )
        if key == "ctx":
            raise DefinitionError(f"{name}: 'ctx' is the name of the context. Give {declared.name!r} another one.")
        if key not in parameters and not open_ended:
            odd = [f" Its parameter {each!r} matches no input or output." for each in left if each != "ctx"]
            raise DefinitionError(
                f"{name} has no parameter {key!r}. Add it, or drop it from @transform.{''.join(odd[:1])}"
            )
        if declared.name in seen:
            raise DefinitionError(f"{name} names {declared.name!r} twice. Declare it once; an output can be read too.")
        seen.add(declared.name)
    return left
