"""Putting a catalog into states that its API does not lead to at once."""

from dataclasses import replace

from glance_core import Location
from tests.support.disks import noise

DATA = noise(5000)


def queued(glance):
    return glance.as_admin().images.create(disk_format="raw", container_format="bare").id


def stored(glance, *stores, data=DATA):
    """The id of an active image with a copy in each store."""
    admin, image_id = glance.as_admin(), queued(glance)
    admin.images.upload(image_id, data, store=stores[0] if stores else None)
    for store in stores[1:]:
        path = folder_of(glance, store) / image_id
        path.write_bytes(data)
        edit(glance, image_id, locations=(*record(glance, image_id).locations, at(path, store)))
    return image_id


def folder_of(glance, store):
    return glance._assembly.stores.backends[store].driver._folders[0]


def at(path, store):
    return Location(f"file://{path}", {"store": store})


def record(glance, image_id):
    return glance._assembly.repository.images.get(image_id)


def edit(glance, image_id, **fields):
    glance._assembly.repository.images.update(image_id, lambda image: replace(image, **fields))


def stores_of(glance, image_id):
    return [each.store for each in record(glance, image_id).locations]


def downloaded(glance, image_id):
    with glance.as_admin().images.download(image_id) as data:
        return data.read()
