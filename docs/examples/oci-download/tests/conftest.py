import pytest
from servers import Authority, Publisher, registry, web_server


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("registry")


@pytest.fixture(scope="session")
def push(folder):
    """A publisher to a registry that is open to all, without TLS."""
    with registry(folder) as host:
        yield Publisher(host)


@pytest.fixture(scope="session")
def authority(folder):
    return Authority(folder / "authority.pem")


@pytest.fixture(scope="session")
def storage(folder, authority):
    """Serves the registry's files, as object storage does. `faults` has functions that spoil the next answers."""

    def answer(request):
        data = (folder / request.path.lstrip("/")).read_bytes()
        return 200, {"Content-Length": len(data)}, server.faults.pop(0)(data) if server.faults else data

    with web_server(answer, authority.path) as server:
        server.faults = []
        yield server


@pytest.fixture(scope="session")
def token_service(authority):
    with web_server(authority.issue_token, authority.path) as server:
        yield server


@pytest.fixture(scope="session")
def hosted_registry(folder, authority, token_service, storage):
    """A registry like the public ones, with TLS, bearer tokens, and redirects to storage."""
    token = {"realm": f"https://{token_service.host}/token", "service": "disks", "issuer": "test"}
    auth = {"token": {**token, "rootcertbundle": str(authority.path)}}
    middleware = {"storage": [{"name": "redirect", "options": {"baseurl": f"https://{storage.host}"}}]}
    with registry(folder, tls=authority.path, auth=auth, middleware=middleware) as host:
        yield host


@pytest.fixture
def hosted(hosted_registry, authority, token_service, storage, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.path))
    for each in (token_service.requests, storage.requests, storage.faults):
        each.clear()
    return hosted_registry


@pytest.fixture
def config(push):
    return {
        "DEFAULT": {"enabled_import_methods": "[oci-download]"},
        "oci_download": {"plain_http_registries": push.host},
        "import_filtering_opts": {"allowed_hosts": "[127.0.0.1]", "allowed_ports": "[]"},
        "import_download": {"retries": 0},
    }


@pytest.fixture
def pull(make_glance_service, config):
    """Import into a new image. Return its data, or the message of the failed task."""

    def pull(reference, properties=None, **parameters):
        session = make_glance_service(config).as_admin()
        image = session.images.create(disk_format="raw", container_format="bare", properties=properties or {})
        task = session.imports.start(image.id, "oci-download", {"reference": reference, **parameters})
        if (task := session.tasks.wait(task.id)).status == "failure":
            assert session.images.get(image.id).status == "queued"
            return task.message
        with session.images.download(image.id) as data:
            return data.read()

    return pull
