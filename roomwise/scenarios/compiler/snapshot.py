"""Everything that a suspended generator's future depends on, as a value that can be compared.

Locals are not enough: two equal waits in a row differ only in the instruction pointer, `yield from` keeps its state in
another generator, and a `for` loop keeps its iterator on the frame's value stack. The garbage collector sees all of
these. Whatever is not known to be plain data or pure code is named in `fallback`, the reason to interpret it.
"""

import builtins
import dis
import gc
import warnings
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Generator, Hashable, Iterator
from contextlib import suppress
from functools import cache, partial
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

from roomwise.scenarios.language.scenario import Scenario, Statement, Sync, all_except, every_event, sync

MAX_VALUES = 20_000

_ATOMS = (type(None), bool, int, str, bytes, CodeType)
_MAPPINGS = (dict, defaultdict, Counter, OrderedDict)
_CONTAINERS = (list, set, deque, *_MAPPINGS)
_PURE_MODULES = {"math", "itertools", "collections", "roomwise", "roomwise.scenarios"}
_PURE_BUILTINS = """abs all any bool dict divmod enumerate filter float frozenset int isinstance iter len list map max
min next pow range reversed round set sorted str sum tuple zip"""
_PURE = {id(value) for value in (sync, Sync, every_event, all_except, *_CONTAINERS)}
_PURE |= {id(getattr(builtins, name)) for name in _PURE_BUILTINS.split()}


class _Names(NamedTuple):
    loaded: tuple[str, ...]
    stored: frozenset[str]
    fallback: str | None


@cache
def _names(code: CodeType) -> _Names:
    """The globals that the code and the code inside it read, and the globals and cells that they assign."""
    loaded, stored, fallback = set(), set(), None
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            loaded.add(step.argval)
        elif step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF", "DELETE_DEREF"):
            stored.add(step.argval)
            loaded |= {step.argval} if step.opname.endswith("GLOBAL") else set()
        elif step.opname in ("IMPORT_NAME", "STORE_ATTR", "DELETE_ATTR"):
            fallback = f"{'imports' if step.opname == 'IMPORT_NAME' else 'sets the attribute'} {step.argval}"
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval.startswith(("__", "gi_")):
            fallback = f"reads the attribute {step.argval}"
    for inner in (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)):
        loaded, stored, fallback = loaded | set(inner.loaded), stored | inner.stored, fallback or inner.fallback
    return _Names(tuple(sorted(loaded)), frozenset(stored), fallback)


class Snapshot:
    """Equal keys mean equal behaviour, unless `fallback` gives a reason why they may not.

    `reads` identifies the containers, globals and cells that were reached; `writes`, those that the code could change.
    """

    def __init__(self, *values: object) -> None:
        self.fallback: str | None = None
        self.reads: set[Hashable] = set()
        self.writes: set[Hashable] = set()
        self._seen: dict[int, tuple[int, object]] = {}
        self._undo: list[partial] = []
        self._budget = MAX_VALUES
        try:
            self.key = self._freeze(values)
        except (RecursionError, OverflowError):
            self.key = self._fall_back("holds too much data")

    def restore(self) -> None:
        """Put back what the containers, globals and cells held."""
        for undo in self._undo:
            undo()

    def _fall_back(self, cause: str | None) -> Hashable:
        self.fallback = self.fallback or cause
        return cause

    def _freeze(self, value: Any) -> Hashable:
        self._budget -= 1
        if self._budget < 0:
            raise OverflowError
        kind: Any = type(value)
        if kind in _ATOMS or id(value) in _PURE:
            return kind, value
        if kind in (float, range, slice):
            return kind, repr(value)
        if kind in (tuple, frozenset, Sync, Statement):
            return kind, *map(self._freeze, value)
        # Numbering the rest keeps one list that is held twice apart from two equal lists.
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return kind, self._inside(value)

    def _inside(self, value: Any) -> Hashable:
        kind = type(value)
        if kind in _CONTAINERS:
            return self._container(value)
        if kind is GeneratorType:
            return self._generator(value)
        if kind is FunctionType:
            return self._function(value)
        if kind is CellType:
            self.reads.add(id(value))
            return self._freeze(tuple(gc.get_referents(value)))
        if kind is Scenario:
            return self._freeze(value.body)
        if kind is partial:
            return self._freeze((value.func, value.args, value.keywords))
        if _is_pure(value):
            return value
        if kind is BuiltinFunctionType and not isinstance(value.__self__, ModuleType | None):
            return value.__name__, self._freeze(value.__self__)
        if isinstance(value, Iterator) and kind.__module__ in ("builtins", "itertools", "_collections"):
            with warnings.catch_warnings(), suppress(TypeError):
                warnings.simplefilter("ignore")
                self.reads.add(id(value))
                self.writes.add(id(value))
                return self._freeze((value.__reduce__()[1:], *gc.get_referents(value)))  # type: ignore[misc]
        return self._unknown(value)

    def _unknown(self, value: Any) -> Hashable:
        """Its parts are still walked, to learn what it shares with other scenarios."""
        self._fall_back(f"uses {getattr(value, '__name__', None) or f'an object of type {type(value).__name__}'}")
        if isinstance(value, MethodType):
            return self._freeze((value.__func__, value.__self__))
        return None if isinstance(value, ModuleType | type) else self._freeze(getattr(value, "__dict__", None))

    def _container(self, value: Any) -> Hashable:
        self.reads.add(id(value))
        self.writes.add(id(value))
        self._undo.append(partial(_refill, value, value.copy()))
        items = value.items() if type(value) in _MAPPINGS else value
        return self._freeze((getattr(value, "default_factory", None), getattr(value, "maxlen", None), *items))

    def _generator(self, generator: GeneratorType) -> Hashable:
        self.reads.add(id(generator))
        self.writes.add(id(generator))
        if (frame := generator.gi_frame) is None:
            return None
        bound = tuple(sorted(frame.f_locals))
        # Before Python 3.13 the frame also holds a copy of its locals as a dict, in no fixed order.
        parts = [part for part in gc.get_referents(generator) if part is not frame.f_locals]
        return frame.f_lasti, bound, self._freeze(tuple(part for part in parts if type(part) is not FrameType))

    def _function(self, function: FunctionType) -> Hashable:
        code, scope = function.__code__, function.__globals__
        names = _names(code)
        self._fall_back(names.fallback)
        for name in names.loaded:
            self.reads.add((id(scope), name))
            if name in names.stored and name in scope:
                self.writes.add((id(scope), name))
                self._undo.append(partial(scope.__setitem__, name, scope[name]))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name in names.stored:
                self.writes.add(id(cell))
                self._undo += [partial(setattr, cell, "cell_contents", held) for held in gc.get_referents(cell)]
        found = tuple(scope.get(name, getattr(builtins, name, None)) for name in names.loaded)
        extras = function.__defaults__, function.__kwdefaults__, function.__closure__, vars(function) or None
        return code, self._freeze((found, *extras))


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list | deque) else container.update)(items)


def _is_pure(value: object) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in _PURE_MODULES
    if isinstance(value, MethodDescriptorType):
        return value.__objclass__ in (str, int, float, tuple, frozenset, *_CONTAINERS)
    if isinstance(value, type):
        return value.__module__ == "itertools" or (value.__module__ == "builtins" and issubclass(value, BaseException))
    return isinstance(value, BuiltinFunctionType) and value.__module__ == "math"


@cache
def sees_value_stack() -> bool:
    """Whether this interpreter shows the collector a generator's value stack, as CPython 3.11 does."""

    def probe() -> Generator[None, int, None]:
        for _ in (0, 0):
            max((yield), (yield))

    keys = set()
    histories = [(), (1,), (2,), (1, 1), (1, 1, 1)]
    for history in histories:
        generator = probe()
        for event in (None, *history):
            generator.send(event)  # type: ignore[arg-type]
        keys.add(Snapshot(generator).key)
    return len(keys) == len(histories)
