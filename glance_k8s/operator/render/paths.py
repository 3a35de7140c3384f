"""Where things are in a Pod."""

CONFIG = "/etc/glance/glance-api.conf.d/"
STORE_CONFIG = "/etc/glance/backends.conf.d/"
# A WSGI application takes no --config-dir. It reads CONFIG and this file by itself, so the stores appear here too.
WSGI_CONFIG = "/etc/glance/glance-api.conf"
TLS = "/etc/glance/tls"
STAGING = "/var/lib/glance/staging"
CACHE = "/var/lib/glance/cache"
TMP = "/tmp"

RESERVED = ("/etc/glance", STAGING, CACHE, TMP)
