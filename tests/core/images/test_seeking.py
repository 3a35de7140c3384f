"""A download as a file that can seek."""

import io
import os
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.config import open_glance
from tests.support.disks import MIB, noise

DATA = noise(3 * MIB)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    with open_glance(tmp_path_factory.mktemp("seeking")) as glance:
        yield glance.as_admin().images


def uploaded(images, data, container_format="bare"):
    return images.upload(images.create(disk_format="raw", container_format=container_format), data)


@pytest.fixture(scope="module")
def image(images):
    return uploaded(images, DATA)


STEPS = st.lists(
    st.tuples(st.integers(-4 * MIB, 4 * MIB), st.sampled_from([0, 1, 2]), st.integers(0, 2 * MIB)), max_size=6
)


@settings(max_examples=40)
@given(steps=STEPS, span=st.sampled_from([(None, None), (5, 2 * MIB), (-MIB, None), (7, 0)]))
def test_it_seeks_and_reads_as_a_file_of_its_range_does(images, image, steps, span):
    offset, length = span
    model = io.BytesIO(DATA[offset:][:length])

    with images.download(image, offset=offset, length=length) as data:
        for distance, whence, size in steps:
            if (0, model.tell(), data.length)[whence] + distance < 0:
                with pytest.raises(OSError, match="before the start"):
                    data.seek(distance, whence)
            else:
                assert data.seek(distance, whence) == model.seek(distance, whence)
            assert data.read(size) == model.read(size)
            assert data.tell() == model.tell()


def test_zipfile_and_tarfile_read_it(images):
    zipped, tarred, files = io.BytesIO(), io.BytesIO(), {"disk": DATA, "notes": b"hello"}
    with zipfile.ZipFile(zipped, "w") as first, tarfile.open(fileobj=tarred, mode="w") as second:
        for name, content in files.items():
            first.writestr(name, content)
            (member := tarfile.TarInfo(name)).size = len(content)
            second.addfile(member, io.BytesIO(content))

    with images.download(uploaded(images, zipped.getvalue(), "compressed")) as data, zipfile.ZipFile(data) as archive:
        assert {name: archive.read(name) for name in reversed(archive.namelist())} == files
    with (
        images.download(uploaded(images, tarred.getvalue(), "compressed")) as data,
        tarfile.open(fileobj=data) as archive,
    ):
        assert {name: archive.extractfile(name).read() for name in reversed(archive.getnames())} == files


@pytest.mark.parametrize(("offset", "length"), [(1, None), (0, 10), (-10, None), (5, 5), (None, len(DATA) - 1)])
def test_a_part_has_no_descriptor(images, image, offset, length):
    with images.download(image, offset=offset, length=length) as data:
        with pytest.raises(io.UnsupportedOperation):
            data.fileno()
        descriptor, start, size = data.sendfile_range()
        assert os.pread(descriptor, size, start) == DATA[offset:][:length]


@pytest.mark.parametrize("position", [0, 10, 2 * MIB])
def test_the_descriptor_of_a_whole_image_stands_where_the_download_does(images, image, position):
    with images.download(image, offset=0) as data:
        data.read(100)
        data.seek(position)

        assert os.read(data.fileno(), 10) == DATA[position:][:10]


def test_a_closed_download_refuses(images, image):
    (data := images.download(image)).close()

    for use in (data.tell, data.read, data.fileno, lambda: data.seek(0)):
        with pytest.raises(ValueError, match="closed"):
            use()
