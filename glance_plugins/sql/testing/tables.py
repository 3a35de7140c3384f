"""What the gate knows of a table, from the statements that it has read."""

from dataclasses import dataclass, field
from typing import Self

from sqlglot import exp

from glance_core import Release
from glance_plugins.sql.testing.parsing import NotUnderstood

_RULES = (exp.UniqueColumnConstraint, exp.PrimaryKeyColumnConstraint, exp.CheckColumnConstraint, exp.Reference)
_COMPUTED = (
    *(exp.AutoIncrementColumnConstraint, exp.ComputedColumnConstraint),
    *(exp.GeneratedAsIdentityColumnConstraint, exp.GeneratedAsRowColumnConstraint),
)
_DESCRIPTIVE = (
    *(exp.NotNullColumnConstraint, exp.DefaultColumnConstraint, exp.CommentColumnConstraint),
    *(exp.CollateColumnConstraint, exp.CharacterSetColumnConstraint, exp.OnUpdateColumnConstraint),
    *(exp.ZeroFillColumnConstraint, exp.BinaryColumnConstraint, exp.InvisibleColumnConstraint),
)
_TABLE_RULES = (exp.UniqueColumnConstraint, exp.IndexColumnConstraint, exp.ExcludeColumnConstraint)
_SERIAL = ("serial", "smallserial", "bigserial", "serial2", "serial4", "serial8")
_CONSTANTS = (
    *(exp.Literal, exp.Boolean, exp.CurrentTimestamp),
    *(exp.BitString, exp.HexString, exp.ByteString, exp.Introducer, exp.National),
)


@dataclass(kw_only=True)
class Column:
    name: str
    is_required: bool
    added: Release | None = None
    has_rule: bool = False
    is_computed: bool = False
    default: exp.Expr | None = None
    shape: frozenset[str] = frozenset()  # all but NULL, rules and the comment: what MySQL's MODIFY must say again

    @classmethod
    def of(cls, definition: exp.Expr, added: Release | None) -> Self:
        kind = definition.args.get("kind")
        parts = [each.args.get("kind") or each for each in definition.args.get("constraints") or ()]
        if not all(isinstance(each, (*_RULES, *_COMPUTED, *_DESCRIPTIVE)) for each in parts):
            raise NotUnderstood
        is_serial = kind is not None and kind.sql("postgres").lower() in _SERIAL
        defaults = [each.this for each in parts if isinstance(each, exp.DefaultColumnConstraint)]
        shapeless = (*_RULES, exp.NotNullColumnConstraint, exp.CommentColumnConstraint)
        shape = {each.sql() for each in (kind, *parts) if each and not isinstance(each, shapeless)}
        return cls(
            name=definition.name.lower(),
            is_required=is_serial or any(map(_forbids_null, parts)),
            added=added,
            has_rule=any(isinstance(each, _RULES) for each in parts),
            is_computed=is_serial or any(isinstance(each, _COMPUTED) for each in parts),
            default=defaults[-1] if defaults and not isinstance(_bare(defaults[-1]), exp.Null) else None,
            shape=frozenset(shape - {"DEFAULT NULL"}),
        )

    @property
    def has_constant_default(self) -> bool:
        value = _bare(self.default)
        if isinstance(value, exp.Anonymous):
            return value.name.lower() == "now"
        return isinstance(value, _CONSTANTS)


@dataclass(frozen=True, kw_only=True)
class ForeignKey:
    columns: tuple[str, ...]
    target: exp.Table
    target_columns: tuple[str, ...]  # none means its primary key
    on_delete: str
    on_update: str
    added: Release | None

    @classmethod
    def of(cls, reference: exp.Expr, columns: list[str], added: Release | None) -> Self:
        options = [str(each).lower() for each in reference.args.get("options") or ()]

        def action(event: str) -> str:
            actions = {each.removeprefix(event).strip() for each in options if each.startswith(event)}
            if len(actions) > 1:
                raise NotUnderstood
            return actions.pop() if actions else "no action"

        return cls(
            columns=tuple(columns),
            target=table_in(reference),
            target_columns=tuple(_names(reference.this)),
            on_delete=action("on delete"),
            on_update=action("on update"),
            added=added,
        )


@dataclass(kw_only=True)
class Table:
    """`made` is the release whose expansion is sure to have made it, so that no older server can be using it."""

    name: str
    namespace: str = ""
    made: Release | None = None
    added: Release | None = None
    columns: dict[str, Column] = field(default_factory=dict)
    primary_key: set[str] = field(default_factory=set)
    checked: set[str] = field(default_factory=set)  # the columns that a CHECK or a computed column names
    keys: list[ForeignKey] = field(default_factory=list)

    def add(self, element: exp.Expr, release: Release | None) -> None:
        """Take in a column or a constraint, as CREATE TABLE or ALTER TABLE ADD has it."""
        for check in element.find_all(exp.CheckColumnConstraint, exp.Check, *_COMPUTED):
            self.checked |= {each.name.lower() for each in check.find_all(exp.Identifier)}
        if isinstance(element, exp.ColumnDef | exp.Identifier):
            column = Column.of(element, release)
            self.columns.setdefault(column.name, column)  # with IF NOT EXISTS, and on MySQL, the old one stays
            if element.find(exp.PrimaryKeyColumnConstraint):
                self.primary_key.add(column.name)
            self.keys += [ForeignKey.of(each, [column.name], release) for each in element.find_all(exp.Reference)]
        elif isinstance(element, exp.Constraint | exp.AddConstraint):
            for each in element.expressions:
                self.add(each, release)
        elif isinstance(element, exp.ForeignKey) and (reference := element.args.get("reference")):
            if element.args.get("delete") or element.args.get("update"):
                raise NotUnderstood
            self.keys.append(ForeignKey.of(reference, _names(element), release))
        elif isinstance(element, exp.PrimaryKey):
            self.primary_key.update(_names(element))
        elif not isinstance(element, (*_TABLE_RULES, exp.CheckColumnConstraint, exp.Check)):
            raise NotUnderstood


def table_in(node: exp.Expr) -> exp.Table:
    """Return the table that a statement or a reference is about."""
    table = node.this.this if isinstance(node.this, exp.Schema) else node.this
    if not isinstance(table, exp.Table):
        raise NotUnderstood
    return table


def _names(node: exp.Expr) -> list[str]:
    """Return the columns in a list, without their order or length."""
    return [(each.find(exp.Identifier, exp.Literal) or each).name.lower() for each in node.expressions]


def _forbids_null(part: exp.Expr) -> bool:
    if isinstance(part, exp.NotNullColumnConstraint):
        return not part.args.get("allow_null")
    return isinstance(part, exp.PrimaryKeyColumnConstraint)


def _bare(value: exp.Expr | None) -> exp.Expr | None:
    while isinstance(value, exp.Paren | exp.Cast | exp.Collate | exp.Neg | exp.Pos):
        value = value.this
    return value
