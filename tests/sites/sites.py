"""How each deployment tool runs the image service. The folders beside this file have their kinds of files.

In a file or a command, `@name@` stands for a path, a port, an address or an account. Nothing else is changed.
"""

from dataclasses import dataclass

UWSGI_INI = "@etc@/glance-api-uwsgi.ini"
CONF_D = "--config-dir @etc@/glance.conf.d"
CACHE_JOBS = ("glance-cache-pruner", "glance-cache-cleaner")


@dataclass(frozen=True, kw_only=True)
class Tool:
    folder: str
    commands: tuple[str, ...]  # before the service starts
    servers: tuple[str, ...]  # the first is the one that is told to stop
    log: str  # a file in the log folder, "stdout" or "journal"
    store: str = "file"
    notifies: bool = False
    waits_for_imports: bool = True  # at SIGTERM
    waits_for_requests: bool = True


_OPERATOR = {"folder": "operator", "log": "glance-default.log", "store": "default_backend"}
TOOLS = {
    "kolla-ansible": Tool(
        folder="kolla",
        commands=(
            *(f"glance-manage db {phase}" for phase in ("expand", "migrate", "contract")),
            "glance-manage db_load_metadefs",
        ),
        servers=(f"pyuwsgi {UWSGI_INI}",),  # its image has uWSGI from PyPI
        log="glance-api.log",
    ),
    "openstack-helm": Tool(
        folder="helm",
        commands=(
            "glance-manage db_sync",
            f"glance-manage --config-file @etc@/glance-api.conf {CONF_D} db_load_metadefs @lib@/etc/glance/metadefs",
        ),
        servers=(f"pyuwsgi --ini {UWSGI_INI}",),
        log="stdout",
        notifies=True,
    ),
    "openstack-ansible": Tool(
        folder="ansible",
        commands=("glance-manage db_sync", *CACHE_JOBS),
        servers=(f"uwsgi-core --autoload --ini {UWSGI_INI}",),
        log="journal",
        waits_for_requests=False,
    ),
    "Debian": Tool(
        folder="debian",
        commands=("glance-manage db_sync",),
        servers=("glance-api --config-file=@etc@/glance-api.conf --log-file=@log@/glance-api.log",),
        log="glance-api.log",
    ),
    "Debian with uWSGI": Tool(
        folder="debian",
        commands=("glance-manage db_sync",),
        servers=(f"uwsgi_python3 --http-socket 127.0.0.1:@port@ --ini {UWSGI_INI}",),
        log="glance-api.log",
        waits_for_requests=False,
    ),
    "glance-operator": Tool(
        **_OPERATOR,
        commands=(f"glance-manage {CONF_D} db sync glance",),
        servers=("apache2 -f @etc@/httpd.conf -DFOREGROUND -DWSGI",),
        waits_for_imports=False,
        waits_for_requests=False,
    ),
    "glance-operator with a proxy": Tool(
        **_OPERATOR,
        commands=(f"glance-manage {CONF_D} db sync glance",),
        servers=(f"glance-api {CONF_D}", "apache2 -f @etc@/httpd.conf -DFOREGROUND"),
    ),
}
