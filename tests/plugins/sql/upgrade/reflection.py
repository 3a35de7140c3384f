"""A database's schema as a set of one-line facts, asked of the database itself."""

import re

from sqlalchemy import NullPool, create_engine, inspect

_OURS = re.compile(r": index ix_glance_core_|^image_locations: column \d+ store(_source)? ")
_COMMON_TYPE = {"TIMESTAMP": "DATETIME", "TINYINT": "BOOLEAN"}


def schema_facts(url):
    """The facts of Glance's tables, without what we add."""
    with create_engine(url, poolclass=NullPool).connect() as connection:
        inspector = inspect(connection)
        tables = {name for name in inspector.get_table_names() if not name.startswith("glance_core_")}
        facts = {f"{table}: {fact}" for table in tables for fact in _table_facts(inspector, table)}
        return {fact for fact in facts if not _OURS.search(fact)}


def _table_facts(inspector, table):
    for position, column in enumerate(inspector.get_columns(table), 1):
        yield f"column {position:02} {_column(column)}"
    key = inspector.get_pk_constraint(table)
    yield _constraint("primary key", key, key["constrained_columns"])
    for key in inspector.get_foreign_keys(table):
        target = f"{key['referred_table']}.{key['referred_columns'][0]} {key['options'] or ''}".strip()
        yield f"{_constraint('foreign key', key, key['constrained_columns'])} to {target}"
    for index in inspector.get_indexes(table):
        yield _constraint("unique" if index["unique"] else "index", index, index["column_names"])
    for unique in inspector.get_unique_constraints(table):
        yield _constraint("unique", unique, unique["column_names"])
    for check in inspector.get_check_constraints(table):
        if inspector.dialect.name == "mysql" and not inspector.dialect.is_mariadb:  # in MariaDB's spelling
            check = {"name": check["name"].replace(f"{table}_chk", "CONSTRAINT"), "sqltext": check["sqltext"][1:-1]}
        yield _constraint("check", check, [check["sqltext"]])
    # The version table takes the server's own character set.
    if inspector.dialect.name == "mysql" and table != "alembic_version":
        options = inspector.get_table_options(table)
        yield f"{options['mysql_engine']} {options['mysql_default charset']}"


def _column(column):
    kind, default = column["type"], column["default"] or ""
    is_counter = column.get("autoincrement") is True
    default = "" if is_counter else re.sub(r"::.*", "", default).strip("'").replace("false", "0")
    words = [
        column["name"],
        f"ENUM({','.join(kind.enums)})" if hasattr(kind, "enums") else _COMMON_TYPE.get(str(kind), str(kind)),
        "" if column["nullable"] else "required",
        default and f"default {default}",
        "counter" if is_counter else "",
    ]
    return " ".join(filter(None, words))


def _constraint(kind, reflected, columns):
    return " ".join(filter(None, [kind, reflected.get("name"), f"({', '.join(columns)})"]))
