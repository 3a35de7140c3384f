#!/usr/bin/env bash
# Run the README's two install commands in a new environment, and use what each installs from outside the checkout.
# This needs a package index, so it is not part of `make test`.
set -euo pipefail
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"${PYTHON:-python3}" -m venv "$work/venv"
export PATH="$work/venv/bin:$PATH" PIP_QUIET=1

for source in dist/ git+file; do
  command=$(grep "^pip install .*$source" README.md)
  echo "$command"
  eval "$command"
  (cd "$work" && python "$checkout/tests/packaging/smoke.py")
  pip uninstall --yes glance-core glance-wsgi
done
