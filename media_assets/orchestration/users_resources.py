"""Dagster's resources for transforms. They cannot be pickled, so a worker makes each anew from its settings."""

import asyncio
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any, cast

import dagster as dg
import pydantic

from media_assets.errors import DefinitionError
from media_assets.orchestration.unofficial import configurable, default_config, function_and_schema, variable_name
from media_assets.versioning import reads
from media_assets.versioning.resources import Resource, code_of
from media_assets.versioning.secrets import is_secret

_SECRET_MARK = "dagster__is_secret"


def adapted(given: Mapping[str, Any], run_config: Mapping[str, Any] = {}) -> dict[str, Resource]:
    """`run_config` is a run's section for resources."""
    found: dict[str, Resource] = {}
    for key, value in given.items():
        found[key] = _adapted(value, found, (run_config.get(key) or {}).get("config"))
    return found


def _adapted(value: Any, others: Mapping[str, Resource], config: Any = None) -> Resource:
    if isinstance(value, dg.ResourceDefinition):
        return _Function(value, others, config)
    if configurable(value):
        return _Configurable(value, others, config)
    return Resource(value)


class _Made(Resource):
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_value": None}

    def __eq__(self, other: object) -> bool:
        return self is other

    @abstractmethod
    def definitions(self, key: str) -> dict[str, Any]:
        """Itself under `key`, and those that it needs."""

    @contextmanager
    def opened(self) -> Iterator[Any]:
        with _built(self.definitions("resource")) as value:
            yield value


class _Configurable(_Made):
    """A `ConfigurableResource`, or what its `configure_at_launch` gives."""

    def __init__(self, value: Any, others: Mapping[str, Resource], config: Any) -> None:
        super().__init__(value)
        self._class, held = cast(tuple[Any, dict[str, Any]], configurable(value))
        known = self._class.model_fields
        extras = {each.alias or name: each.json_schema_extra for name, each in known.items()}
        self._secret = {name for name, each in extras.items() if isinstance(each, dict) and each.get(_SECRET_MARK)}
        nested = {name: _adapted(each, others) for name, each in held.items()}
        self._nested = {name: each for name, each in nested.items() if isinstance(each, _Made)}
        self._fields = {name: each for name, each in held.items() if name not in self._nested}
        if config and config != default_config(value):
            self._fields |= {name: _from_config(each, self._fields.get(name)) for name, each in config.items()}

    def code(self) -> list[object]:
        return [self._class, *code_of(self._nested)]

    def settings(self) -> object:
        fields = {name: each for name, each in self._fields.items() if name not in self._secret}
        return _counted(fields), {name: each.settings() for name, each in self._nested.items()}

    def variables(self) -> Iterator[tuple[str, str]]:
        for name, each in self._fields.items():
            yield from _variables(each, name in self._secret or is_secret(name))
        yield from (read for each in self._nested.values() for read in each.variables())

    def definitions(self, key: str) -> dict[str, Any]:
        needed = {k: v for name, each in self._nested.items() for k, v in each.definitions(f"{key}.{name}").items()}
        nested = {name: needed.pop(f"{key}.{name}") for name in self._nested}
        return needed | {key: self._class(**self._fields, **nested)}


class _Function(_Made):
    """A `ResourceDefinition`. Its config is resolved here, since Dagster does not tell which variables that takes."""

    def __init__(self, value: dg.ResourceDefinition, others: Mapping[str, Resource], config: Any) -> None:
        super().__init__(value if config is None else value.configured(config))
        self._function, self._others = function_and_schema(value)[0], others

    @cached_property
    def _config(self) -> Any:
        echo = dg.ResourceDefinition(lambda context: context.resource_config, function_and_schema(self._value)[1])
        try:
            with _built({"resource": echo}) as config:
                return config
        except dg.DagsterInvalidConfigError as error:  # a sensor's pod may lack a variable that runs have
            return _Unresolved(str(error))

    @cached_property
    def _needed(self) -> dict[str, Resource]:
        return {key: self._others[key] for key in sorted(self._value.required_resource_keys) if key in self._others}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_config": self._config, "_needed": self._needed, "_others": None}

    def code(self) -> list[object]:
        return [self._function, *code_of(self._needed)]

    def settings(self) -> object:
        return _counted(self._config), {key: each.settings() for key, each in self._needed.items()}

    def variables(self) -> Iterator[tuple[str, str]]:
        return (read for each in self._needed.values() for read in each.variables())

    def definitions(self, key: str) -> dict[str, Any]:
        if isinstance(self._config, _Unresolved):
            raise DefinitionError(f"The resource {self._function.__name__} cannot be configured. {self._config}")
        needed: dict[str, Any] = {}
        for name, each in self._needed.items():
            needed |= each.definitions(name) if isinstance(each, _Made) else {name: each.settings()}
        made = dg.ResourceDefinition(self._function, required_resource_keys=set(self._needed))
        return needed | {key: made if self._config is None else made.configured(lambda _: self._config)}


class _Unresolved(str):
    """Why there is no config."""


@contextmanager
def _built(definitions: Mapping[str, Any]) -> Iterator[Any]:
    with closing(asyncio.new_event_loop()) as loop, dg.build_resources(definitions, event_loop=loop) as built:
        yield built.resource


def _from_config(value: Any, before: Any) -> Any:
    if isinstance(value, Mapping) and set(value) == {"env"}:
        return before if variable_name(before) == value["env"] else dg.EnvVar(value["env"])
    return value


def _members(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, Mapping | pydantic.BaseModel):
        return dict(value)
    return dict(enumerate(value)) if isinstance(value, list | tuple) else None


def _counted(value: Any) -> object:
    """A variable counts as a read, and text under a secret's name not at all."""
    if (members := _members(value)) is None:
        return ("variable", name) if (name := variable_name(value)) else value
    return {k: _counted(v) for k, v in members.items() if not (is_secret(str(k)) and isinstance(v, str | None))}


def _variables(value: Any, is_hidden: bool) -> Iterator[tuple[str, str]]:
    if name := variable_name(value):
        yield reads.SECRET if is_hidden and isinstance(value, str) else reads.VARIABLE, name
    for key, each in (_members(value) or {}).items():
        yield from _variables(each, is_hidden or is_secret(str(key)))
