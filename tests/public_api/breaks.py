"""Which differences between two states of the API would break a user."""

import ast


def breaks(old, new):
    """Both map subjects to facts. Return a line for each break."""
    found = []
    for subject, was in old.items():
        if subject not in new:
            found.append(f"{subject} is gone")
        elif was != (now := new[subject]) and not _still_serves(was, now, old.get(_owner(subject))):
            found.append(f"{subject} was: {was}; it is now: {now}")
    for subject, now in new.items():
        if subject not in old and _is_a_new_duty(subject, now, old):
            found.append(f"{subject} is new, and existing users would have to supply it")
    return found


def _owner(subject):
    return subject.rpartition(" " if " " in subject else ".")[0]


def _is_a_new_duty(subject, fact, old):
    owner = old.get(_owner(subject))
    if subject.startswith("option "):
        return ", required" in fact
    is_required = fact.startswith("required ") or (fact.startswith("field ") and " = " not in fact)
    # The fields of a class that only the service makes are not for users to give.
    return owner == "protocol" or (is_required and owner not in (None, "class"))


def _still_serves(was, now, owner):
    (was, _, old_choices), (now, _, new_choices) = was.partition("; one of "), now.partition("; one of ")
    if new_choices and not {*new_choices.split(", ")} >= {*old_choices.split(", ")}:  # "" is in no list
        return False
    if was == now or was.replace("required ", "") == now.replace("optional ", "") or now.startswith(f"{was} = "):
        return True
    (kind, _, old), (new_kind, _, new) = was.partition(" "), now.partition(" ")
    if kind != new_kind or owner == "protocol":  # a plugin's method could not take another argument
        return False
    if kind == "error":
        return {*new.removeprefix("under ").split(", ")} >= {*old.removeprefix("under ").split(", ")}
    if kind == "dataclass":
        return old == "()" or new.startswith(old.removesuffix(")") + ", ")
    return kind in ("function", "method") and _takes_the_same_calls(old, new, is_hook=owner == "open protocol")


def _takes_the_same_calls(old, new, *, is_hook):
    (before, old_result), (after, new_result) = _parameters(old), _parameters(new)
    for name, (position, annotation, default) in before.items():
        if name not in after or after[name][0] != position or default not in (None, after[name][2]):
            return False
        if not after[name][1] >= annotation:
            return False
    is_optional = [
        default is not None or name.startswith("*") for name, (*_, default) in after.items() if name not in before
    ]
    return new_result <= old_result and (all(is_optional) or (is_hook and "/" not in old and bool(before)))


def _parameters(signature):
    """By name: where it may stand, the types that it takes, and its default. Then the types of the result."""
    function = ast.parse(f"def _{signature}: ...").body[0]
    given, found = function.args, {}
    in_order = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(in_order) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    for index, (each, default) in enumerate(zip([*in_order, *given.kwonlyargs], defaults, strict=True)):
        name = str(index) if each in given.posonlyargs else each.arg
        found[name] = (index if each in in_order else None, _types(each.annotation), default and ast.unparse(default))
    for stars, each in (("*", given.vararg), ("**", given.kwarg)):
        if each:
            found[stars] = (None, _types(each.annotation), None)
    return found, _types(function.returns)


def _types(node):
    if isinstance(node, ast.BinOp):
        return _types(node.left) | _types(node.right)
    return {ast.unparse(node) if node else "Any"}
