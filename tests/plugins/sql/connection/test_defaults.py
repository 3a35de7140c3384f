"""What a connection is like when the config says nothing."""

from contextlib import closing

import pytest

from glance_plugins.sql import Database
from tests.support.config import sync, write_config
from tests.support.databases import MariaDB
from tests.support.processes import free_port


class GaleraNode(MariaDB):
    """A cluster of one."""

    def command(self):
        cluster = ["--wsrep-on", "--wsrep-provider=/usr/lib/galera/libgalera_smm.so", "--binlog-format=row"]
        listening = f"--wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{free_port()};gcache.size=8M"
        return [
            *super().command(),
            *cluster,
            "--wsrep-cluster-address=gcomm://",
            "--wsrep-node-address=127.0.0.1",
            listening,
        ]


@pytest.mark.slow
def test_under_galera_a_read_waits_for_the_other_nodes(make_glance):
    with closing(GaleraNode()) as node:
        for option, expected in ((None, 1), (0, 0)):
            glance = make_glance({"database": {"mysql_wsrep_sync_wait": option}}, database=node.new_database())
            read = glance.context.shared(Database).read
            assert read(lambda connection: connection.exec_driver_sql("SELECT @@wsrep_sync_wait").scalar()) == expected
            glance.close()


def test_a_new_sqlite_file_is_closed_to_other_users(tmp_path):
    sync(write_config(tmp_path))

    assert {path.stat().st_mode & 0o007 for path in tmp_path.glob("glance.sqlite*")} == {0}
