"""The check for stored data that this service treats more strictly than Glance does."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote

from oslo_config import cfg
from sqlalchemy import LargeBinary, cast, false, func, select

from glance_core import Location, PluginContext
from glance_core.errors import GlanceError, StoreUnavailable
from glance_core.ports.checks import Remark
from glance_core.runtime.assembly import upgrade_runner
from glance_core.runtime.context import in_section
from glance_core.runtime.store_config import ConfiguredStore, StoreConfig, store_type
from glance_plugins.cli.status.formats import affected_images
from glance_plugins.cli.status.mirrors import refused_hosts
from glance_plugins.cli.status.storage import NoDatabase, with_untouched_database
from glance_plugins.sql import Database, recorded_locations
from glance_plugins.sql.baseline import image_properties, images
from glance_plugins.sql.recorded import stranded_images
from glance_plugins.stores.file.folders import Folders, path_in
from glance_plugins.stores.file.options import Options as FileOptions
from glance_plugins.stores.names import is_image_id
from glance_plugins.stores.s3.address import parse
from glance_plugins.stores.s3.options import Options as S3Options

LONGEST_VALUE = 65535  # bytes
_SHOWN_IDS = 3
_SIGNATURE_DETAILS = ("img_signature_hash_method", "img_signature_key_type", "img_signature_certificate_uuid")
_DIRECT_URL = [cfg.BoolOpt("show_image_direct_url")]
_AS_WRITTEN = [cfg.StrOpt("https_ca_certificates_file"), cfg.BoolOpt("https_insecure")]

Test = Callable[[str], bool]  # of a location's URL


def check_data(context: PluginContext) -> Iterator[Remark]:
    stores = StoreConfig.read(context).stores
    if not context.settings.do_secure_hash:
        yield Remark.note(
            "With do_secure_hash off, nothing has checked the hashes that came with locations. Downloads will, and "
            "fail where one is wrong. Find those with: glance-manage store check --verify"
        )
    for store in stores:
        if store.type == "file":
            yield from _open_folders(_of(context, store))
    with ExitStack() as stack:
        try:
            context = stack.enter_context(with_untouched_database(context))
            if upgrade_runner(context).state().version is None:
                return
        except (GlanceError, NoDatabase):
            return  # the check of the schema reports it
        yield from _locations(context, stores)
        yield from _mirrors(context, stores)
        yield from _stranded(context)
        yield from _formats(context)
        yield from _records(context.shared(Database))
        yield from _half_signed(context.shared(Database))


def _open_folders(context: PluginContext) -> Iterator[Remark]:
    options = FileOptions.read(context)
    # Another service reads the files only if it is told their paths. The mounts are described for no other purpose.
    shows_url = context.options(_DIRECT_URL, "DEFAULT").show_image_direct_url
    tells_paths = shows_url or context.settings.show_multiple_locations
    remark = Remark.warning if options.mounts else Remark.note
    for folder in options.priorities if options.mode is None and (options.mounts or tells_paths) else ():
        if _lets_everyone_read(folder):
            yield remark(
                f"Every user of the machine can read images in {folder}; new ones will have mode 640. If Nova or "
                f"Cinder reads them from outside their group, set [{context.section}] filesystem_store_file_perm = "
                f"644. Otherwise run: chmod o-rwx {folder}"
            )


def _lets_everyone_read(folder: Path) -> bool:
    with suppress(OSError), os.scandir(folder) as files:
        modes = (each.stat(follow_symlinks=False).st_mode for each in files if is_image_id(each.name))
        return bool(folder.stat().st_mode & stat.S_IXOTH) and any(mode & stat.S_IROTH for mode in modes)
    return False


def _locations(context: PluginContext, stores: Sequence[ConfiguredStore]) -> Iterator[Remark]:
    tests = {store.id: _test_for(_of(context, store), store.type) for store in stores}
    affected: defaultdict[ConfiguredStore, set[str]] = defaultdict(set)
    unmounted: defaultdict[str, set[str]] = defaultdict(set)
    for image_id, location in recorded_locations(context):
        holders = _possible_holders(location, stores)
        try:
            if holders and all(tests[each.id](location.url) for each in holders):
                affected[holders[0]].add(image_id)
        except StoreUnavailable:
            unmounted[holders[0].id].add(image_id)
    for store_id, ids in unmounted.items():
        yield Remark.warning(f"A folder of store {store_id} is missing, and start-up will not make it: {_listed(ids)}.")
    for store, ids in affected.items():
        if store.type == "http":
            yield Remark.warning(
                f"Store {store.id} will verify the certificates of https locations: {_listed(ids)}. If the system "
                f"does not trust them, set [{store.section}] https_ca_certificates_file, or https_insecure = true."
            )
        else:
            yield Remark.warning(f"Data lies outside store {store.id}, and a delete will leave it: {_listed(ids)}.")


def _mirrors(context: PluginContext, stores: Sequence[ConfiguredStore]) -> Iterator[Remark]:
    if not (http_stores := [each for each in stores if each.type == "http"]):
        return
    has_proxy = any(context.is_set("http_proxy_information", each.section) for each in http_stores)
    urls = ((image_id, location.url) for image_id, location in recorded_locations(context))
    for host, causes, ids in refused_hosts(context, urls, has_proxy=has_proxy):
        yield Remark.warning(f"Data at {host} could no longer be downloaded: {_listed(ids)}. {' '.join(causes)}")


def _stranded(context: PluginContext) -> Iterator[Remark]:
    if ids := stranded_images(context, silent_for=timedelta(hours=1)):  # a note: they are no worse off after the switch
        yield Remark.note(
            f"Glance seems to have left work unfinished: {_listed(ids)}. After db expand, see: "
            "glance-manage image stranded"
        )


def _possible_holders(location: Location, stores: Sequence[ConfiguredStore]) -> list[ConfiguredStore]:
    of_its_type = [each for each in stores if each.type == store_type(location.url.partition("://")[0])]
    return [each for each in of_its_type if not each.has_public_id or location.store in (None, each.id)]


def _test_for(context: PluginContext, kind: str) -> Test:
    """Return a test of whether the store treats a location otherwise than Glance does."""
    if kind == "http":
        written = context.options(_AS_WRITTEN)
        is_default = written.https_insecure is None and not written.https_ca_certificates_file
        return lambda url: is_default and url.startswith("https://")
    if kind == "file":
        folders = Folders(FileOptions.read(context).priorities)
        return lambda url: _is_left(folders, path_in(url))
    if kind == "s3":
        address = S3Options.read(context).address
        return lambda url: (place := parse(url)) is not None and not address.may_delete(place)
    if kind == "rbd":
        pool = context.options([cfg.StrOpt("rbd_store_pool", default="images")]).rbd_store_pool
        return lambda url: url.count("/") == 5 and unquote(url.split("/")[3]) != pool
    if kind == "swift":
        container = context.options([cfg.StrOpt("swift_store_container", default="glance")]).swift_store_container
        return lambda url: not f"{url.split('/')[-2]}_".startswith(f"{container}_")
    return lambda url: False


def _is_left(folders: Folders, path: Path | None) -> bool:
    """Return whether a delete would leave a file. Raise `StoreUnavailable` if the store lacks its folder."""
    with suppress(OSError):
        if path is not None and path.parent not in folders:
            folders = Folders(filter(Path.is_dir, folders))  # start-up makes the others
        return path is not None and folders.deletable(path) is None and path.exists()
    return False


def _formats(context: PluginContext) -> Iterator[Remark]:
    files = ((image_id, path) for image_id, each in recorded_locations(context) if (path := path_in(each.url)))
    refused, unpacked = affected_images(context, files)
    if refused:
        yield Remark.warning(
            f"Data declared raw is an archive, a document or another format: {_listed(refused)}. It stays, but new "
            "data of that kind will be refused. Declare its true formats, or set [image_format] strict = false."
        )
    if unpacked:
        yield Remark.warning(
            f"Imported data was stored packed: {_listed(unpacked)}. It stays, but new imports will be unpacked. To "
            "prevent that, give container_format compressed, or set [image_import_opts] image_import_plugins = [] "
            "and [image_format] strict = false."
        )


def _records(database: Database) -> Iterator[Remark]:
    live = select(images.c.id).where(images.c.deleted == false())
    ownerless = live.where(images.c.owner.is_(None), images.c.visibility.in_(["private", "shared"]))
    if ids := database.read(lambda connection: connection.scalars(ownerless).all()):
        yield Remark.warning(
            f"With no owner, a private or shared image will be seen only by admins and members: {_listed(ids)}. "
            "Set an owner with: openstack image set --project"
        )
    value, is_sqlite = image_properties.c.value, database.engine.dialect.name == "sqlite"
    size = func.length(cast(value, LargeBinary)) if is_sqlite else func.octet_length(value)
    too_long = select(image_properties.c.image_id).where(image_properties.c.deleted == false(), size > LONGEST_VALUE)
    if ids := database.read(lambda connection: connection.scalars(live.where(images.c.id.in_(too_long))).all()):
        yield Remark.warning(
            f"A property value of over {LONGEST_VALUE} bytes can be read, but not written again: {_listed(ids)}."
        )


def _half_signed(database: Database) -> Iterator[Remark]:
    named = select(image_properties.c.image_id).where(image_properties.c.deleted == false())
    signed = named.where(image_properties.c.name == "img_signature", image_properties.c.value != "")
    described = named.where(image_properties.c.name.in_(_SIGNATURE_DETAILS)).group_by(image_properties.c.image_id)
    waiting = select(images.c.id).where(images.c.deleted == false(), images.c.status.in_(["queued", "uploading"]))
    found = waiting.where(images.c.id.in_(signed), images.c.id.not_in(described.having(func.count() == 3)))
    if ids := database.read(lambda connection: connection.scalars(found).all()):
        yield Remark.warning(f"A signature without all of {', '.join(_SIGNATURE_DETAILS)} is refused: {_listed(ids)}.")


def _of(context: PluginContext, store: ConfiguredStore) -> PluginContext:
    return in_section(context, store.section, store.fallback_section)


def _listed(image_ids: Collection[str]) -> str:
    shown, others = ", ".join(sorted(image_ids)[:_SHOWN_IDS]), len(image_ids) - _SHOWN_IDS
    return f"image{'s' if len(image_ids) > 1 else ''} {shown}{f' and {others} more' if others > 0 else ''}"
