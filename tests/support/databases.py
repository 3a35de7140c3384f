"""Real database servers, started on first use."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import sqlalchemy

from tests.support.processes import Daemon, free_port, listens
from tests.support.programs import need, tool

# By their fixtures. `make test-databases` names others.
SERVER_KINDS = tuple(os.environ.get("GLANCE_TEST_DATABASES", "mariadb postgresql").split())
KINDS = SERVER_KINDS if "GLANCE_TEST_DATABASES" in os.environ else ("sqlite", *SERVER_KINDS)


def run_sql(url, *statements):
    """Run statements outside any transaction, and return the rows of the last."""
    engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        results = [connection.execute(sqlalchemy.text(statement)) for statement in statements]
        return results[-1].all() if results[-1].returns_rows else []


def _signal(pids, how):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, how)


class DatabaseServer:
    """Durability is off: no test here cuts the power."""

    stop_signal = signal.SIGTERM

    def __init__(self):
        # Neither server runs as root, and pytest's folders are closed to other users.
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="glance-db-")), free_port()
        self._as_user = {"cwd": self.folder}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as_user |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        try:
            subprocess.run(self.init_command(), check=True, capture_output=True, **self._as_user)
            self.start()
        except BaseException:
            shutil.rmtree(self.folder)
            raise

    def start(self):
        self.daemon = Daemon(self.command(), self.folder / "log", self._answers, **self._as_user)

    def stop(self):
        self.daemon.stop(self.stop_signal)

    @contextlib.contextmanager
    def frozen(self):
        """Stop the server's processes for a while. Its kernel still accepts connections and data."""
        main = self.daemon.process.pid
        os.kill(main, signal.SIGSTOP)
        os.waitid(os.P_PID, main, os.WSTOPPED | os.WNOWAIT)  # its threads stop one by one
        children = list(map(int, Path(f"/proc/{main}/task/{main}/children").read_text().split()))
        try:
            _signal(children, signal.SIGSTOP)
            yield
        finally:
            _signal([*children, main], signal.SIGCONT)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self):
        name = f"glance_{uuid.uuid4().hex[:12]}"
        run_sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def _answers(self):
        with contextlib.suppress(sqlalchemy.exc.OperationalError):
            return run_sql(self.url(), "SELECT 1")


class MariaDB(DatabaseServer):
    def url(self, name=""):
        return f"mysql+pymysql://root@127.0.0.1:{self.port}/{name}"

    def init_command(self):
        return [need("mariadb-install-db"), *self._options(), "--auth-root-authentication-method=normal"]

    def command(self):
        network = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
        return [need("mariadbd"), *self._options(), *network]

    def _options(self):
        fast = ["--innodb-flush-log-at-trx-commit=0", "--innodb-log-file-size=16M", "--skip-sync-frm"]
        # A server that starts deletes the temporary tables of any other that shares its tmpdir.
        folders = [f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        return ["--no-defaults", *folders, "--innodb-file-per-table=0", *fast]


class GaleraNode(MariaDB):
    """The first node of a cluster, or one that joins the node `beside`."""

    def __init__(self, beside=None):
        self.group_address, self._beside = f"127.0.0.1:{free_port()}", beside
        super().__init__()

    def init_command(self):
        return ["mkdir", "data"] if self._beside else super().init_command()

    def command(self):
        need("rsync")
        galera = f"gmcast.listen_addr=tcp://{self.group_address};ist.recv_addr=127.0.0.1:{free_port()};gcache.size=8M"
        return [
            *super().command(),
            *("--wsrep-on", "--wsrep-provider=/usr/lib/galera/libgalera_smm.so", "--binlog-format=row"),
            f"--wsrep-cluster-address=gcomm://{self._beside.group_address if self._beside else ''}",
            *(f"--wsrep-node-address={self.group_address}", f"--wsrep-node-name=node{self.port}"),
            *("--wsrep-sst-method=rsync", f"--wsrep-sst-receive-address=127.0.0.1:{free_port()}"),
            *(f"--wsrep-provider-options={galera}", "--innodb-autoinc-lock-mode=2"),
        ]

    def _answers(self):
        with contextlib.suppress(sqlalchemy.exc.OperationalError):
            return run_sql(self.url(), "SHOW STATUS LIKE 'wsrep_local_state_comment'")[0][1] == "Synced"


class MySQL(MariaDB):
    """It refuses a table without a primary key, as Percona's cluster refuses to write to one."""

    def init_command(self):
        return [*self._program(), "--initialize-insecure"]

    def command(self):
        network = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket", "--mysqlx=OFF"]
        network += ["--tls-version="]  # some tests read the traffic
        return [*self._program(), *network, "--skip-log-bin", "--sql-require-primary-key=ON"]

    def _program(self):
        program = tool("mysql", "mysqld").resolve()
        folders = [f"--basedir={program.parents[1]}", f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        fast = ["--innodb-flush-log-at-trx-commit=0", "--innodb-flush-method=nosync", "--innodb-doublewrite=OFF"]
        fast += ["--auto-generate-certs=OFF"]
        small = ["--innodb-redo-log-capacity=16M", "--performance-schema=OFF", "--innodb-file-per-table=0"]
        return [program, "--no-defaults", *folders, *fast, *small]


class PostgreSQL(DatabaseServer):
    stop_signal = signal.SIGINT  # SIGTERM would wait for its clients
    USER_WITH_PASSWORD = "guarded"  # everyone else is trusted

    def start(self):
        rules = [f"host all {self.USER_WITH_PASSWORD} 127.0.0.1/32 password", "host all all 127.0.0.1/32 trust"]
        (self.folder / "data/pg_hba.conf").write_text("\n".join(rules) + "\n")
        super().start()

    def url(self, name="postgres"):
        return f"postgresql+psycopg2://glance@127.0.0.1:{self.port}/{name}"

    def init_command(self):
        return [self._program("initdb"), "-D", "data", "-U", "glance", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]

    def command(self):
        return [self._program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]

    def _program(self, name):
        return need(name, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))


class PgBouncer(PostgreSQL):
    """A pooler in transaction mode before a server. It hands out the server's connections in rotation."""

    stop_signal = signal.SIGTERM

    def __init__(self, server):
        self.server = server
        super().__init__()

    def start(self):
        options = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": "", "auth_type": "any"}
        options |= {"pool_mode": "transaction", "server_round_robin": 1, "max_client_conn": 300}
        options |= {"server_idle_timeout": 5}  # each test has a database of its own, and so a pool
        lines = ["[databases]", f"* = host=127.0.0.1 port={self.server.port} user=glance", "[pgbouncer]"]
        (self.folder / "ini").write_text("\n".join([*lines, *(f"{key} = {each}" for key, each in options.items()), ""]))
        DatabaseServer.start(self)

    def init_command(self):
        return ["true"]

    def command(self):
        return [need("pgbouncer"), "ini"]

    def _answers(self):
        return listens(self.port)
