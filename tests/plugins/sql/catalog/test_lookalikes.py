"""Names and ids that MariaDB's collations take for others, and values that only some databases can hold."""

from dataclasses import replace

import pytest

from glance_core import Caller, Edit
from glance_core.errors import Conflict, Forbidden, NotFound
from glance_core.model.lookalikes import plain_spellings
from glance_core.runtime.assembly import open_repository
from tests.plugins.sql.records import a_task, add_image
from tests.support.config import open_glance
from tests.support.databases import run_sql

COLLATIONS = ["utf8mb3_general_ci", "utf8mb3_uca1400_ai_ci"]
PROTECTIONS = "".join(
    f"[{pattern}]\ncreate = {who}\nread = @\nupdate = {who}\ndelete = {who}\n"
    for pattern, who in {"^billing$": "admin", "^CIM_": "admin", "^coût": "admin", ".*": "@"}.items()
)
LOCK = "os_glance_import_task"
IMITATIONS = [
    f"{start}_glance_import_task"
    for start in ("ós", "OS", "\uff4f\uff53", "o\u200bs", "\x01os", "øs", "oß", "o\u0301s")
]


@pytest.fixture(scope="module")
def glance(new_database, tmp_path_factory):
    url, config = new_database(), {"DEFAULT": {"property_protection_file": "protections"}}
    with open_glance(tmp_path_factory.mktemp("site"), config, database=url, files={"protections": PROTECTIONS}) as it:
        it.url, it.repository = url, it.context.shared(open_repository)
        yield it


@pytest.fixture(params=COLLATIONS)
def collated(glance, request):
    """The service, on MariaDB with each collation in turn."""
    if glance.url.startswith("mysql"):
        if "uca1400" in request.param and "MariaDB" not in run_sql(glance.url, "SELECT VERSION()")[0][0]:
            pytest.skip("only MariaDB has this collation")
        columns = {
            "image_properties": ["name VARCHAR(255)", "value TEXT"],
            "image_tags": ["value VARCHAR(255)"],
            "image_locations": ["value TEXT", "meta_data TEXT"],
        }
        changes = [
            f"ALTER TABLE {table} MODIFY {column} COLLATE {request.param}"
            for table in columns
            for column in columns[table]
        ]
        run_sql(glance.url, "DELETE FROM image_properties", *changes)
    return glance


def acting(glance, project="p1", *roles):
    return glance.acting_as(Caller(project_id=project, roles={"member", "reader", *roles}))


@pytest.mark.parametrize("collation", COLLATIONS)
def test_every_character_that_mariadb_reads_as_ascii_is_known(mariadb, collation):
    character = f"CONVERT(CHAR(seq USING ucs2) USING utf8mb3) COLLATE {collation}"
    query = f"SELECT seq, WEIGHT_STRING({character}) FROM seq_1_to_65535 WHERE seq NOT BETWEEN 0xD800 AND 0xDFFF"
    weights = {chr(code): weight for code, weight in run_sql(mariadb.new_database(), query)}
    letters = {weights[chr(code)]: chr(code).lower() for code in range(32, 127)}

    read = {each: [letters.get(it[at : at + 2]) for at in range(0, len(it), 2)] for each, it in weights.items()}
    as_ascii = {each: "".join(parts) for each, parts in read.items() if all(parts)}

    assert as_ascii["ó"] == "o"
    assert [each for each, text in as_ascii.items() if f"{text}." not in plain_spellings(f"{each}.")] == []


@pytest.mark.parametrize(
    "name", [*IMITATIONS, "Billing", "bílling", "billing ", "bil\xadling", "cim_x", "cout"], ids=ascii
)
def test_no_user_creates_an_imitation_of_a_reserved_or_protected_name(glance, name):
    images = acting(glance).images

    with pytest.raises(Forbidden):
        images.create(properties={name: "x"})
    with pytest.raises(Forbidden):
        images.update(images.create(), properties={name: "x"})


def test_other_names_with_accents_or_capitals_are_welcome(glance):
    properties = {"größe": "1", "OS_Family": "2", "名前": "3", "billing_note": "4"}

    assert acting(glance).images.create(properties=properties).properties == properties


@pytest.mark.parametrize("name", IMITATIONS, ids=ascii)
def test_a_stored_imitation_neither_blocks_an_import_nor_counts_as_its_lock(collated, name):
    session = acting(collated)
    image = add_image(collated.repository, disk_format="raw", container_format="bare", properties={name: "x"})
    session.imports.stage(image, b"data")

    task = session.tasks.wait(session.imports.start(image, "glance-direct"))

    assert (task.status, session.images.get(image).properties.get(LOCK)) == ("success", None), task.message


def test_usage_counts_neither_a_stored_imitation_nor_a_similar_owner(glance):
    add_image(glance.repository, owner="counted", properties={"ós_glance_importing_to_stores": "a"})
    add_image(glance.repository, owner="Counted")

    usage = glance.repository.images.usage("counted")

    assert (usage.images, usage.images_in_transfer) == (1, 0)


def test_a_stored_imitation_can_be_removed(glance):
    image = add_image(glance.repository, properties={IMITATIONS[0]: "x"})

    assert acting(glance).images.edit(image, [Edit("remove", IMITATIONS[0])]).properties == {}


def test_a_stored_imitation_gives_way_to_a_protected_property_only_where_both_cannot_be_kept(collated):
    image, admin = (
        add_image(collated.repository, properties={"Bílling": "free"}),
        acting(collated, "p0", "admin").images,
    )

    admin.update(image, properties={"billing": "due"})

    kept = {} if collated.url.startswith("mysql") else {"Bílling": "free"}
    assert admin.get(image).properties == {"billing": "due", **kept}


def test_a_property_never_overwrites_another_of_equal_rank(collated):
    images = acting(collated).images
    image = images.create(properties={"os": "1"})

    if collated.url.startswith("mysql"):
        with pytest.raises(Conflict, match="only in case"):
            images.update(image, properties={"OS": "2"})
    else:
        images.update(image, properties={"OS": "2"})

    assert images.get(image).properties["os"] == "1"


@pytest.mark.parametrize("spell", [str.upper, "{} ".format, lambda name: name.replace("e", "é")])
def test_a_project_gets_nothing_that_is_meant_for_one_with_a_similar_id(glance, spell):
    owner, guest = acting(glance, "owner"), acting(glance, "guest")
    image = owner.images.create()
    owner.members.add(image, "guest")
    guest.members.update(image, "guest", status="accepted")
    public = glance.as_admin().images.create(visibility="public")
    glance.repository.tasks.add(a_task(owner="owner", image_id=public.id))

    for stranger in (acting(glance, spell("owner")), acting(glance, spell("guest"))):
        with pytest.raises(NotFound):
            stranger.images.get(image)
        assert list(stranger.images.list(visibility="shared")) == []
        assert list(stranger.images.list(visibility="shared", sort="name")) == []
        assert stranger.tasks.of_image(public) == []
    assert image.id in [each.id for each in guest.images.list()]


def test_the_longest_value_fits_and_a_longer_one_that_is_stored_survives(glance):
    images = acting(glance, "verbose").images
    image = images.create(properties={"notes": "€" * 21845})
    if not glance.url.startswith("mysql"):
        image = glance.repository.images.update(image.id, lambda it: replace(it, properties={"notes": "x" * 100_000}))

    images.update(image, name="renamed", properties={"more": "1"})

    assert [each.properties["notes"] for each in images.list(name="renamed")] == [image.properties["notes"]]
