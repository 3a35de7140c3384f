"""A revision as SQL. The runner and the gate both work from this text, so the gate judges what will run."""

from io import StringIO

from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext

from glance_plugins.sql.schemas import Revision

DIALECTS = ("sqlite", "mysql", "postgresql")


class _Statements(StringIO):
    """Alembic writes each statement in one piece."""

    def __init__(self) -> None:
        super().__init__()
        self.written: list[str] = []

    def write(self, text: str) -> int:
        self.written.append(text.strip().removesuffix(";"))
        return len(text)


def statements(revision: Revision, dialect: str) -> list[str]:
    output = _Statements()
    context = MigrationContext.configure(
        dialect_name=dialect,
        dialect_opts={"paramstyle": "named"},  # the other styles double each %
        opts={"as_sql": True, "literal_binds": True, "output_buffer": output},
    )
    revision.upgrade(Operations(context))
    return output.written
