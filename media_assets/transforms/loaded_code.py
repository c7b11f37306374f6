"""Reads loaded code: what it does, apart from how it is laid out, and whether it is the project's or a library's.

It reads bytecode, not source. A file can change after it was imported, and a notebook or `exec` may have none.
"""

import dis
import importlib
import importlib.util
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

Step = tuple[str, Any]

_NO_EFFECT = {"NOP", "EXTENDED_ARG", "RESUME", "PRECALL", "PUSH_NULL", "NOT_TAKEN", "JUMP"}
_EXITS = {"RETURN_VALUE", "RAISE_VARARGS", "RERAISE"}
_CLASS_LABELS = {"__doc__", "__qualname__", "__firstlineno__"}
_NAMED = {*dis.hasname, *dis.haslocal, *dis.hasfree}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_LITERALS = {"LOAD_CONST", "LOAD_SMALL_INT"}
_ANNOTATED, _HAS_CLOSURE = 4 | 16, 8  # flags of a function that is being made


@dataclass(eq=False)
class _Node:
    """An instruction, and where control goes after it."""

    op: str
    arg: Any = None
    effect: int = 0
    next: "_Node | None" = None
    jump: "_Node | None" = None
    handler: "_Node | None" = None


def steps(code: CodeType) -> list[Step]:
    """The instructions, in a form that line breaks, docstrings and annotations do not change.

    The compiler pads, threads jumps and copies exits depending on line numbers, so this follows the flow of control.
    """
    nodes = _graph(code)
    _blank_labels(nodes)
    _simplify(nodes)
    pending = [_land(nodes[0])]
    labels: dict[_Node | None, int] = {}
    placed: dict[_Node, int] = {}
    found: list[Step] = []
    for node in pending:
        found.append(("LABEL", None))
        while node and node not in placed:
            placed[node] = len(found)
            found.append((node.op, code.co_consts[node.arg] if node.op in ("LOAD_CONST", "KW_NAMES") else node.arg))
            for kind, target in (("TO", node.jump), ("ON_ERROR", node.handler)):
                if target and target not in labels:
                    labels[target] = len(pending)
                    pending.append(target)
                if target:
                    found.append((kind, labels[target]))
            node = node.next
        if node:
            found.append(("GOTO", placed[node]))
    return found


def _graph(code: CodeType) -> list[_Node]:
    bytecode = dis.Bytecode(code)
    instructions = list(bytecode)
    at = {each.offset: [_Node(*step) for step in _spell(each)] for each in instructions}
    for each in instructions:
        node = at[each.offset][-1]
        with suppress(ValueError):
            node.effect = dis.stack_effect(each.opcode, each.arg)
        if each.opcode in _JUMPS:
            node.arg, node.jump = None, at[each.argval][0]
    nodes = [node for group in at.values() for node in group]
    for node in nodes:
        if node.op == "LOAD_FAST" and node.arg in (*code.co_cellvars, *code.co_freevars):
            node.op = "LOAD_CLOSURE"  # it hands the cell on, and does not use the value
    for entry in bytecode.exception_entries:  # type: ignore[attr-defined]
        for offset in range(entry.start, entry.end, 2):
            for node in at.get(offset, ()):
                node.handler = at[entry.target][0]
    for node, following in zip(nodes, [*nodes[1:], None], strict=True):
        node.next = node.jump if node.op == "JUMP" else None if node.op in _EXITS else following
    return nodes


def _spell(instruction: dis.Instruction) -> list[Step]:
    """One spelling for instructions that the compiler chooses between by layout or by the rest of the file."""
    op = re.sub("_FORWARD|_BACKWARD|_NO_INTERRUPT|_CHECK$|_BORROW", "", instruction.opname)
    if op == "RETURN_CONST":
        return [("LOAD_CONST", instruction.arg), ("RETURN_VALUE", None)]
    if pair := re.fullmatch("(.+_FAST)_(.+_FAST)", op):
        return list(zip(pair.groups(), instruction.argval, strict=True))
    return [(op.replace("METHOD", "ATTR"), instruction.argval if instruction.opcode in _NAMED else instruction.arg)]


def _blank_labels(nodes: list[_Node]) -> None:
    """Remove the annotations of nested functions, and the docstring and location of a nested class."""
    for index, node in enumerate(nodes):
        if node.op == "STORE_NAME" and node.arg in _CLASS_LABELS and nodes[index - 1].op in _LITERALS:
            node.op = nodes[index - 1].op = "NOP"
        if node.op != "MAKE_FUNCTION":
            continue
        flags = [node]
        while nodes[index + len(flags)].op == "SET_FUNCTION_ATTRIBUTE":
            flags.append(nodes[index + len(flags)])
        if not (annotated := next((each for each in flags if (each.arg or 0) & _ANNOTATED), None)):
            continue
        end = _operand_start(nodes, index)
        if any((each.arg or 0) & _HAS_CLOSURE for each in flags):
            end = _operand_start(nodes, end)
        annotations = nodes[_operand_start(nodes, end) : end]
        if not any(each.jump for each in annotations):
            annotated.arg &= ~_ANNOTATED
            for each in annotations if annotated is node else [*annotations, annotated]:
                each.op = "NOP"


def _operand_start(nodes: list[_Node], end: int) -> int:
    pushed = 0
    while pushed < 1 and end:
        end -= 1
        pushed += nodes[end].effect
    while end and nodes[end - 1].op == "EXTENDED_ARG":
        end -= 1
    return end


def _simplify(nodes: list[_Node]) -> None:
    """Point every edge at an instruction that does something, and merge copies of the same tail."""
    tails: dict[tuple[object, ...], _Node] = {}
    for node in reversed(nodes):
        if node.op in _NO_EFFECT:
            continue
        _link(node)
        twin = tails.setdefault((node.op, node.arg, node.next, node.jump, node.handler), node)
        if twin is not node:
            node.op, node.next = "JUMP", twin
    for node in nodes:
        _link(node)


def _link(node: _Node) -> None:
    node.next, node.jump, node.handler = _land(node.next), _land(node.jump), _land(node.handler)
    # In `a and b or c`, a test that lands on another test of the same value already knows the answer.
    while node.op.endswith("_OR_POP") and (test := node.jump) and re.search("JUMP_IF_(TRUE|FALSE)", test.op):
        if ("TRUE" in node.op) == ("TRUE" in test.op):
            node.op, node.jump = test.op, _land(test.jump)
        else:
            node.op, node.jump = "POP_" + node.op.removesuffix("_OR_POP"), _land(test.next)
    if opposite := {"POP_JUMP_IF_TRUE": "POP_JUMP_IF_FALSE", "POP_JUMP_IF_NOT_NONE": "POP_JUMP_IF_NONE"}.get(node.op):
        node.op, node.next, node.jump = opposite, node.jump, node.next


def _land(node: _Node | None) -> _Node | None:
    passed = set()  # `while True: pass` never lands
    while node and node.op in _NO_EFFECT and node not in passed:
        passed.add(node)
        node = node.next
    return node


def attributes_after(code: list[Step], index: int) -> Iterator[str]:
    """The `b` and `c` of `a.b.c`, where the step at `index` loads `a`."""
    for position in range(index + 1, len(code)):
        op, arg = code[position]
        if op == "LOAD_ATTR":
            yield arg
        elif op != "ON_ERROR":
            return


def imports(code: list[Step], package: str | None) -> Iterator[tuple[str, str, list[str]]]:
    """For each name that an import statement binds: the name, the module to import and the path to the value."""
    code = [step for step in code if step[0] != "ON_ERROR"]
    module, names = "", None
    path: list[str] = []
    for index, (op, arg) in enumerate(code):
        if op == "IMPORT_NAME":
            level, names = (step[1] for step in code[index - 2 : index])
            module, path = arg, []
            with suppress(ImportError, TypeError):
                module = importlib.util.resolve_name("." * level + arg, package)
        elif module and op == "IMPORT_FROM":
            path = [*module.split(".")[1:], arg] if names else [*path, arg]
        elif module and op.startswith("STORE_"):
            yield arg, module, path
        elif op not in ("SWAP", "POP_TOP"):
            module = ""


def within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


@dataclass
class Project:
    """Tells the user's code from libraries. `packages` are the user's wherever they are installed."""

    packages: set[str] = field(default_factory=set)

    def owns(self, namespace: Mapping[str, Any]) -> bool:
        name = str(namespace.get("__name__"))
        if within(name, "media_assets"):
            return within(name, "media_assets.definitions")
        if name == "__main__" or name.partition(".")[0] in self.packages:
            return True
        place = namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)
        return not _is_installed(str(place)) if place else name not in sys.builtin_module_names

    def owns_class(self, cls: type) -> bool:
        module = sys.modules.get(cls.__module__)
        if cls.__flags__ & (1 << 8):  # immutable, so written in C
            return False
        if cls.__module__ in ("builtins", "types", "abc"):  # where classes made by `exec` or a factory claim to be
            return getattr(module, cls.__name__, None) is not cls
        return module is None or self.owns(vars(module))

    def load(self, name: str) -> ModuleType | None:
        """Import a module of the project or of this package, and give its top level. Libraries stay unloaded."""
        top = name.partition(".")[0]
        with suppress(Exception):  # the function will report it, if it ever gets that far
            if top in sys.modules:
                namespace = vars(sys.modules[top])
            elif spec := importlib.util.find_spec(top):
                origin = spec.origin if spec.has_location else None
                if spec.origin == "frozen":
                    return None
                namespace = {"__name__": top, "__file__": origin, "__path__": spec.submodule_search_locations}
            else:
                return None
            if top == "media_assets" or self.owns(namespace):
                importlib.import_module(name)
                return sys.modules[top]
        return None


@cache
def _is_installed(place: str) -> bool:
    path = Path(place)
    roots = [sysconfig.get_path("stdlib"), *(each for each in site.getsitepackages() if each != sys.prefix)]
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or any(map(path.is_relative_to, roots))
