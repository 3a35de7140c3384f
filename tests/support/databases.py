"""Real MariaDB and PostgreSQL servers, started on first use."""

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

from tests.support.processes import Daemon, free_port
from tests.support.programs import need

KINDS = ("sqlite", "mariadb", "postgresql")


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
