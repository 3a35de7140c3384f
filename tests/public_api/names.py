"""The facts of Python modules, in words that do not depend on the version of Python or of a library."""

import ast
import dataclasses
import enum
import inspect
import sys
import textwrap
import types
import typing
from functools import cached_property

OWN = ("glance_core", "glance_plugins", "glance_k8s")
# Users get these from the service, so their constructors may change.
HANDED_OUT = {"Database", "Download", "Downloader", "Fetched", "Fetcher", "PluginContext", "RemoteFile", "Session"}
# Plugins call a workspace, and implement what hooks they like. Every other Protocol must be implemented whole.
MAY_GROW = {"HookSpecs", "Workspace"}
SPECIAL = ("__call__", "__contains__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__", "__next__")
PYTEST_FIXTURES = {"self", "request", "tmp_path", "tmp_path_factory", "monkeypatch", "caplog", "make_glance_service"}


class Names:
    """A class that has no public name, but that users are handed, is listed under `reached`."""

    def __init__(self, modules):
        self.chapters, self._met = {}, {}
        exported = [getattr(module, name) for module in modules for name in module.__all__]
        for module in modules:
            self.chapters[module.__name__] = facts = {}
            for name in sorted(module.__all__):
                facts.update(self._facts(f"{module.__name__}.{name}", getattr(module, name)))
        reached = {}
        while left := [each for each in self._met if each not in reached and each not in exported]:
            reached |= {each: dict(self._class(f"reached.{each.__name__}", each, is_made=False)) for each in left}
        self.chapters["reached"] = dict(sorted(pair for facts in reached.values() for pair in facts.items()))

    def _facts(self, subject, value):
        if inspect.isclass(value):
            yield from self._class(subject, value, is_made=value.__name__ not in HANDED_OUT)
        elif inspect.isfunction(value):
            yield subject, f"function {self._signature(value)}"
        else:
            yield subject, "module" if inspect.ismodule(value) else "object"

    def _class(self, subject, cls, *, is_made):
        own = [each for each in cls.__mro__ if _is_own(each)]
        if issubclass(cls, enum.Enum):
            yield subject, "enum"
            yield from ((f"{subject}.{each.name}", f"member {each.value!r}") for each in cls)
            return
        if typing.is_typeddict(cls):
            yield subject, "keywords"
            yield from (
                (f"{subject}.{name}", f"keyword {self._type(hint)}") for name, hint in cls.__annotations__.items()
            )
            return
        if any(name.startswith("test_") for name in dir(cls)):
            yield subject, "suite"
            yield from _fixtures(subject, own)
            return
        members = dict(self._members(own))
        if dataclasses.is_dataclass(cls):
            fields = [each for each in dataclasses.fields(cls) if not each.name.startswith("_")]
            members |= {each.name: f"field {self._type(each.type)}{_field_default(each)}" for each in fields}
            in_order = [each.name for each in fields if not each.kw_only]
            kind = f"dataclass ({', '.join(in_order)})" if is_made else "class"
        elif getattr(cls, "_is_protocol", False):
            kind = "open protocol" if cls.__name__ in MAY_GROW else "protocol"
        elif issubclass(cls, Exception):
            kind = f"error under {', '.join(each.__name__ for each in own[1:]) or 'Exception'}"
        else:
            kind = "class"
        if is_made and kind.split()[0] in ("class", "error") and (init := vars(cls).get("__init__")):
            members["__init__"] = f"method {self._signature(init, skip=1)}"
        yield subject, kind
        yield from ((f"{subject}.{name}", fact) for name, fact in sorted(members.items()))

    def _members(self, classes):
        for cls in reversed(classes):
            yield from self._attributes(cls)
            for name, value in vars(cls).items():
                if name.startswith("_") and name not in SPECIAL:
                    continue
                if isinstance(value, property | cached_property):
                    getter = value.fget if isinstance(value, property) else value.func
                    yield name, f"attribute {self._type(inspect.signature(getter).return_annotation)}"
                elif isinstance(value, classmethod | staticmethod):
                    yield name, f"function {self._signature(getattr(cls, name))}"
                elif inspect.isfunction(value):
                    yield name, f"method {self._signature(value, skip=1)}"
                else:
                    yield name, "attribute"

    def _attributes(self, cls):
        """What the class sets on `self`, with the type if that is plainly a class of ours."""
        kinds = {}
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
                kinds[node.targets[0]] = vars(sys.modules[cls.__module__]).get(ast.unparse(node.value.func))
            is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if is_set and ast.unparse(node.value) == "self" and not node.attr.startswith("_"):
                kind = kinds.get(node)
                yield node.attr, f"attribute {self._type(kind)}" if _is_own(kind) else "attribute"

    def _signature(self, function, skip=0):
        signature = inspect.signature(function)
        parameters = [
            each.replace(
                annotation=each.empty if each.annotation is each.empty else _Text(self._type(each.annotation)),
                default=each.empty if each.default is each.empty else _Text(_shown(each.default)),
            )
            for each in list(signature.parameters.values())[skip:]
        ]
        return f"{inspect.Signature(parameters)} -> {self._type(signature.return_annotation)}"

    def _type(self, hint):
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if origin in (typing.Union, types.UnionType):
            return " | ".join(sorted(map(self._type, arguments), key=lambda text: (text == "None", text)))
        if origin is typing.Literal:
            return f"Literal[{', '.join(map(repr, arguments))}]"
        if isinstance(hint, list):
            return f"[{', '.join(map(self._type, hint))}]"
        if origin:
            # How a library's generics take their arguments is that library's affair.
            is_stable = _is_own(origin) or origin.__module__.split(".")[0] in sys.stdlib_module_names
            return self._type(origin) + (f"[{', '.join(map(self._type, arguments))}]" if is_stable else "")
        if _is_own(hint):
            self._met[hint] = True
        if isinstance(hint, str | typing.ForwardRef):
            return getattr(hint, "__forward_arg__", hint)
        words = {None: "None", types.NoneType: "None", ...: "...", inspect.Signature.empty: "Any", typing.Self: "Self"}
        return words.get(hint) or hint.__name__


class _Text(str):
    __repr__ = str.__str__


def _is_own(value):
    return inspect.isclass(value) and value.__module__.split(".")[0] in OWN


def _shown(value):
    if isinstance(value, enum.Enum):
        return repr(value.value)
    return repr(value) if isinstance(value, types.NoneType | int | float | str | bytes) or not value else "..."


def _field_default(field):
    if field.default_factory is not dataclasses.MISSING:
        return f" = {field.default_factory()!r}" if field.default_factory in (dict, list, tuple, set) else " = ..."
    return "" if field.default is dataclasses.MISSING else f" = {_shown(field.default)}"


def _fixtures(subject, classes):
    """A suite's tests may change. Its interface is the fixtures that an author must, or may, supply."""
    defined, asked = set(), set()
    for cls in classes:
        for function in ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0].body:
            marks = [ast.unparse(each) for each in getattr(function, "decorator_list", ())]
            if is_fixture := any(each.startswith("pytest.fixture") for each in marks):
                defined.add(function.name)
            if is_fixture or getattr(function, "name", "").startswith("test_"):
                asked |= {each.arg for each in function.args.args if repr(each.arg) not in "".join(marks)}
    for name in sorted((defined | asked) - PYTEST_FIXTURES):
        if not name.startswith("_"):
            yield f"{subject}.{name}", "optional fixture" if name in defined else "required fixture"
