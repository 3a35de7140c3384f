"""A plugin in four releases, which replace the column `body` by `text`. The installed version says which this is."""

from importlib import metadata

from sqlalchemy import Column, MetaData, String, Table, func, select

from glance_core import Release
from glance_core.ports import Phase
from glance_plugins.sql import Database, DataMigration, Revision, Schema
from glance_plugins.wsgi import Route, json_response, read_json

FIRST, ADD, SWITCH, DROP = RELEASES = [Release.parse(name) for name in ("2030.1", "2030.2", "2031.1", "2031.2")]
# ADD writes both columns for the sake of FIRST. SWITCH is the first not to touch `body`, so DROP may drop it.
COLUMNS = {FIRST: ["body"], ADD: ["body", "text"], SWITCH: ["text"], DROP: ["text"]}


def table(*names):
    return Table(
        "notes", MetaData(), Column("id", String(36), primary_key=True), *(Column(n, String(40)) for n in names)
    )


def schema_of(release):
    both = table("body", "text")

    def copy(connection, rows):
        connection.execute(both.update().where(both.c.id.in_([row.id for row in rows])).values(text=both.c.body))

    def create(op):
        op.create_table("notes", Column("id", String(36), primary_key=True), Column("body", String(40)))

    def add(op):
        op.add_column("notes", Column("text", String(40)))

    def drop(op):
        op.drop_column("notes", "body")

    revisions = [
        Revision(name="create", release=FIRST, phase=Phase.EXPAND, upgrade=create),
        Revision(name="add text", release=ADD, phase=Phase.EXPAND, upgrade=add),
        Revision(name="drop body", release=DROP, phase=Phase.CONTRACT, upgrade=drop, last_used=ADD),
    ]
    backfill = DataMigration(name="copy", release=ADD, rows=select(both.c.id).where(both.c.text.is_(None)), move=copy)
    return Schema(
        name="notes",
        release=release,
        tables=[table(*COLUMNS[release])],
        revisions=[each for each in revisions if each.release <= release],
        data_migrations=[backfill] if release >= ADD else [],
    )


def schema(context):
    return schema_of(Release.parse(metadata.version("notes")))


def routes(context):
    database, (notes,) = context.shared(Database), schema(context).tables
    columns = list(notes.c)[1:]

    def add(request, session, key):
        row = {"id": key, **dict.fromkeys((each.name for each in columns), read_json(request)["text"])}
        database.write(lambda connection: connection.execute(notes.insert(), row))
        return json_response({})

    def everything(request, session):
        in_either_form = select(notes.c.id, func.coalesce(*reversed(columns), ""))
        return json_response(dict(database.read(lambda connection: connection.execute(in_either_form).all())))

    return [Route("PUT", "/v2/notes/{key}", add), Route("GET", "/v2/notes", everything)]
