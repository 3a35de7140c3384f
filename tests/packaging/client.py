"""Use glance-osc in an environment without the server. The argument is a glance-api of another environment."""

import json
import re
import subprocess
import sys
import tempfile
from importlib import metadata, util
from pathlib import Path

for package in ("glance_core", "glance_plugins.sql", "glance_plugins.wsgi", "sqlalchemy", "webob"):
    assert util.find_spec(package) is None, f"{package} came with the client"
for entry_point in metadata.distribution("glance-osc").entry_points:
    assert sys.modules[entry_point.load().__module__].__file__.startswith(sys.prefix), entry_point

with (
    tempfile.TemporaryDirectory() as folder,
    subprocess.Popen([sys.argv[1], "--local", folder, "--port", "0"], stdout=subprocess.PIPE, text=True) as server,
):
    try:
        url = re.search(r"http://\S+", server.stdout.readline())[0]
        command = [Path(sys.prefix, "bin/openstack"), "image", "family", "set", "debian", "--keep", "3", "-f", "json"]
        shown = subprocess.check_output(command, env={"HOME": folder, "OS_AUTH_TYPE": "none", "OS_ENDPOINT": url})
    finally:
        server.terminate()
assert json.loads(shown)["keep"] == 3
print("The client works without the server's packages.")
