"""What a top-level statement may change, by itself or through the project's functions."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from media_assets.versioning.analysis.scope import Found, Scope
from media_assets.versioning.analysis.source import source_of
from media_assets.versioning.analysis.statements import Effects, Statement
from media_assets.versioning.analysis.syntax import chain_of


class Mutations(NamedTuple):
    changed: list[Found]
    settings: list[Found]
    """Those that may be a library's own state."""
    held: list[Found]
    """What is handed to a call, so that the names which the statement binds may hold it."""


def changes_of(statement: Statement, scope: Scope) -> Mutations:
    changes, namespace = Mutations([], [], []), scope.namespace
    if isinstance(node := statement.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        effects = Effects(ast.Call(each, [], []) for each in node.decorator_list)
        for base in map(chain_of, getattr(node, "bases", ())):
            if any(scope.called((*base, "__init_subclass__"))):
                effects.touches.append(base)
                effects.calls.append((*base, "__init_subclass__"))
    else:
        effects = statement.effects
        changes.held.extend(found for _, chains in effects.passes for chain in chains for found in scope.find(chain))
    for found, is_setting in _through(scope, effects, set()):
        (changes.settings if is_setting else changes.changed).append(found)
    if namespace.get("__name__") != "__main__":
        return changes
    # Workers never run a script, so its mere use of another module's object must not count.
    source = source_of(namespace)
    sure = {
        each.name
        for chain in effects.stores + ([] if source.is_history else effects.orders)
        for each in scope.find(chain)
    }
    imported = {name for each in source.statements for name, _ in each.imports}
    own = [e for e in changes.changed if e.name in sure or (e.namespace is namespace and e.name not in imported)]
    return changes._replace(changed=own)


def _through(scope: Scope, effects: Effects, seen: set[int]) -> Iterator[tuple[Found, bool]]:
    yield from ((found, True) for chain in effects.settings for found in scope.find(chain))
    given = [chain for callee, chains in effects.passes if _changes_arguments(scope, callee) for chain in chains]
    yield from ((found, False) for chain in (*effects.stores, *effects.touches, *given) for found in scope.find(chain))
    for inner, body in (each for chain in effects.calls for each in scope.called(chain)):
        if id(body) not in seen:
            seen.add(id(body))
            yield from _through(inner, Effects(body), seen)


def _changes_arguments(scope: Scope, callee: tuple[str, ...]) -> bool:
    for _, body in scope.called(callee):
        effects, parameters = Effects(body), {each.arg for each in body if isinstance(each, ast.arg)} - {"self"}
        if parameters & {name for chain in (*effects.stores, *effects.touches) for name in chain[:1]}:
            return True
    return False
