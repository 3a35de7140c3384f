#!/usr/bin/env bash
# Run the README's two install commands in a new environment, and use what each installs from outside the checkout.
# Then build the manual's plugins against the wheels, and install the client's commands with no server beside them.
# This needs a package index, so it is not part of `make test`.
set -euo pipefail
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"${PYTHON:-python3}" -m venv "$work/venv"
export PATH="$work/venv/bin:$PATH" PIP_QUIET=1 PIP_COMPILE=0 PIP_DISABLE_PIP_VERSION_CHECK=1

install_from() {
  command=$(grep "^pip install .*$1" README.md)
  echo "$command"
  eval "$command"
  (cd "$work" && python "$checkout/tests/packaging/smoke.py")
}

install_from git+file
pip uninstall --yes glance-core glance-wsgi
install_from dist/

"${PYTHON:-python3}" -m venv --without-pip "$work/client"
command=$(grep "^pip install .*dist/" docs/client.md)
echo "$command"
PIP_PYTHON="$work/client/bin/python" eval "$command"
(cd "$work" && client/bin/python "$checkout/tests/packaging/client.py" "$work/venv/bin/glance-api")

cd "$work"
python "$checkout/tests/packaging/tutorial.py"
pip uninstall --yes glance-shelf

cp -r "$checkout/tests/packaging/site-plugin" .
pip install ./site-plugin
pytest --quiet site-plugin
pip uninstall --yes glance-site-rules

cp -r "$checkout/docs/examples/oci-download" .
pip install './oci-download[test]'
pytest --quiet oci-download
