import argparse
import sys

from tests.public_api import SNAPSHOT, as_text, parsed
from tests.public_api.breaks import breaks
from tests.public_api.surface import chapters

parser = argparse.ArgumentParser(description="Record the public API in snapshot.txt.")
parser.add_argument("--accept-breaks", action="store_true", help="record changes that break users too")
accepts_breaks, text = parser.parse_args().accept_breaks, as_text(chapters())
found = breaks(parsed(SNAPSHOT.read_text()), parsed(text))
print(*found, sep="\n", end="\n" if found else "")
if found and not accepts_breaks:
    sys.exit("These changes break users, so nothing is recorded. Undo them, or give --accept-breaks.")
SNAPSHOT.write_text(text)
