"""A connection pool on which every statement commits by itself, and reaches the disk first.

No error's message holds a password.
"""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sql
from sqlalchemy import URL, Connection, Executable, Row, Table, exc

from cat_engine.errors import InputError
from cat_engine.store import migration, schema


class StoreError(InputError):
    """The store did not do what was asked, and nothing was changed.

    Its kinds, all in `cat_engine.store`, are `Unavailable`, `Conflict`, `NotFound`, `Refused` and
    `Damaged`. It is raised itself for a database that is another program's or a newer release's,
    or a URL that is wrong.
    """


class Unavailable(StoreError):
    """The database is full, locked or out of reach. The same call may work later."""


class Conflict(StoreError):
    """Another writer came first."""


class NotFound(StoreError):
    """Nothing is stored under that id."""


class Refused(StoreError):
    """The token is not that session's, or no longer."""


class Damaged(StoreError):
    """Some rows cannot be read. If they are a session's, the message names it."""


@contextmanager
def naming_damage(what: str) -> Iterator[None]:
    """Around code that makes sense of stored rows."""
    try:
        yield
    except Unavailable:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise Damaged(f"{what} cannot be read: {cause}") from None


WAIT_SECONDS = 5
"""How long to wait for a lock or a connection."""

INSTALL_SERVER = 'install cat-engine again with its `server` extra, as in pip install ".[server]"'

_DAMAGE = (
    *("Could not decode to UTF-8", "disk image is malformed"),  # SQLite's words
    *("invalid page", "missing chunk", "data is corrupt"),  # PostgreSQL's
)

_ON_CONNECT = {
    "sqlite": ("PRAGMA synchronous = FULL", "PRAGMA fullfsync = ON"),
    "postgresql": (
        f"SET lock_timeout = '{WAIT_SECONDS}s'",
        "SELECT set_config('synchronous_commit', 'on', false)"
        " WHERE current_setting('synchronous_commit') = 'off'",
    ),
}


class Prepared(NamedTuple):
    """A statement in one database's own SQL."""

    text: str
    constants: dict[str, Any]
    writes: bool


class Database:
    """Opening makes the tables in an empty database, migrates ours, and refuses any other."""

    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        shown = URL.create("postgresql", host=url.host, port=url.port, database=url.database)
        self.name = str(url.database if self.is_sqlite else shown)
        """For messages: without the user, password and options."""
        self._engine = _engine(url)
        self._driver_error = self._engine.dialect.loaded_dbapi.Error
        # SQLite makes a second writer sleep and retry. Threads wait on a lock, which is quicker.
        self._write_lock = threading.Lock() if self.is_sqlite else None
        self._inserts: dict[Table, Executable] = {}
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    def rows(self, query: Executable, **values: Any) -> Sequence[Row[Any]]:
        with self._connection() as connection:
            return connection.execute(query, values).all()

    def write(self, statement: Executable, **values: Any) -> int:
        """Commit one statement, and return how many rows it changed."""
        with self._writing(), self._connection() as connection:
            return connection.execute(statement, values).rowcount

    def add(self, table: Table, **row: Any) -> bool:
        """Commit a row, unless one of its unique keys is taken."""
        if table not in self._inserts:
            self._inserts[table] = self.insert_unless_taken(table)
        return self.write(self._inserts[table], **row) == 1

    def prepare(self, statement: sql.ClauseElement) -> Prepared:
        """For the statements that every answer takes: `run` does them in half the time."""
        compiled = statement.compile(self._engine)
        return Prepared(str(compiled), dict(compiled.params), not isinstance(statement, sql.Select))

    def run(self, prepared: Prepared, **values: Any) -> Any:
        """On the driver itself. It returns plain tuples or, for a change, how many rows it made."""
        with self._writing() if prepared.writes else nullcontext(), self._translating():
            connection = self._engine.raw_connection()
            try:
                # A cursor remembers how to send and read the values of its last statement.
                if (cursor := connection.info.get(prepared.text)) is None:
                    cursor = connection.info[prepared.text] = connection.cursor()
                cursor.execute(prepared.text, prepared.constants | values)
                return cursor.rowcount if prepared.writes else cursor.fetchall()
            except self._driver_error as error:
                if self._engine.dialect.is_disconnect(error, connection, None):
                    # When SQLAlchemy meets the loss itself, it renews the rest of the pool too.
                    with suppress(exc.DBAPIError), Connection(self._engine, connection) as lost:
                        lost.exec_driver_sql("SELECT 1")
                raise
            finally:
                connection.close()

    def insert(self, table: Table) -> Any:
        """This database's kind of INSERT, which can say what to do if a key is taken."""
        return import_module(f"sqlalchemy.dialects.{self._engine.name}").insert(table)

    def insert_unless_taken(self, table: Table, row: sql.Select[Any] | None = None) -> sql.Insert:
        """The statement of `add`, or one that takes its row from a query."""
        insert = self.insert(table)
        insert = insert if row is None else insert.from_select(list(table.c), row)
        statement: sql.Insert = insert.on_conflict_do_nothing()
        return statement.execution_options(preserve_rowcount=True)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Statements that commit together or not at all. Transactions take turns, so keep it short,
        and use only this connection inside it."""
        begin = "BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN; SELECT pg_advisory_xact_lock(1985)"
        with self._writing(), self._connection() as connection:
            try:
                connection.exec_driver_sql(begin)
                yield connection
                connection.exec_driver_sql("COMMIT")
            finally:
                connection.rollback()

    def _writing(self) -> AbstractContextManager[None]:
        return self._holding(self._write_lock) if self._write_lock else nullcontext()

    @contextmanager
    def _holding(self, lock: threading.Lock) -> Iterator[None]:
        if not lock.acquire(timeout=WAIT_SECONDS):
            raise Unavailable(f"cannot use the database {self.name}: database is locked")
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        with self._translating(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (self._driver_error, exc.DBAPIError, exc.TimeoutError) as error:
            # SQLAlchemy's own text quotes the statement. The driver's first line is the cause.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            cause = "every connection is busy" if isinstance(error, exc.TimeoutError) else cause
            if damage := next((words for words in _DAMAGE if words in cause), None):
                raise Damaged(f"the database {self.name} is damaged: {damage}") from None
            raise Unavailable(f"cannot use the database {self.name}: {cause}") from None

    def _prepare(self) -> None:
        with self._connection() as connection:
            version = self._version(connection)
        if version < schema.VERSION:
            with self.transaction() as connection:  # Another program may have come first.
                migration.upgrade(connection, self._version(connection))
        if self.is_sqlite:
            # WAL only adds speed, so a busy or read-only file can do without it.
            with suppress(Unavailable):
                self.rows(sql.text("PRAGMA journal_mode = WAL"))

    def _version(self, connection: Connection) -> int:
        """0 for an empty database."""
        tables = set(sql.inspect(connection).get_table_names())
        if schema.about.name in tables:
            version = connection.scalar(sql.select(schema.about.c.version))
            if version not in range(1, schema.VERSION + 1):
                raise StoreError(
                    f"the database {self.name} has schema version {version}, and this release "
                    f"knows only those up to {schema.VERSION}; upgrade cat-engine"
                )
            return int(version)
        # Other programs' tables are normal in PostgreSQL, but in SQLite they mean a wrong file.
        if tables if self.is_sqlite else tables & schema.metadata.tables.keys():
            raise StoreError(f"{self.name} is another program's database; name a new one")
        return 0


def parse_location(location: str | Path) -> URL:
    """The URL for a SQLite file's path, or for a `sqlite:` or `postgresql:` URL."""
    text = str(location)
    if "password=" in text and "://" not in text:
        raise StoreError("give the database as a URL: postgresql://USER@HOST/NAME")
    if isinstance(location, Path) or ":/" not in text[2:]:  # `C:/` begins a path.
        return URL.create("sqlite", database=str(Path(text).expanduser().absolute()))
    try:
        url = sql.make_url(text)
    except (exc.ArgumentError, ValueError):
        url = None
    # With a bare @ in the password, the rest of it would pass for the host and show in messages.
    if url is None or "@" in f"{url.host}{url.database if url.host else ''}":
        raise StoreError(
            "the database's URL is not valid: write postgresql://USER:PASSWORD@HOST/NAME, "
            "with %40 for an @ in the password"
        )
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise StoreError(f"the database must be SQLite or PostgreSQL, not {url.drivername}")
    if url.database in (None, "", ":memory:"):
        raise StoreError("a SQLite URL needs a file: sqlite:///sessions.db")
    return parse_location(Path(url.database or ""))


def _engine(url: URL) -> sql.Engine:
    backend = url.get_backend_name()
    if backend == "sqlite":
        _make_private(Path(url.database or ""))
        options: dict[str, Any] = {"timeout": WAIT_SECONDS}
    else:
        options = {"connect_timeout": WAIT_SECONDS, "tcp_user_timeout": 4000 * WAIT_SECONDS}
        options = {k: v for k, v in options.items() if k not in url.query}
        options["client_encoding"] = "utf8"
    try:
        engine = sql.create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            connect_args=options,
            paramstyle="named" if backend == "sqlite" else "pyformat",
            pool_size=8,
            max_overflow=0,
            pool_timeout=2 * WAIT_SECONDS,
            hide_parameters=True,
        )
    except ImportError:
        raise StoreError(f"for PostgreSQL, {INSTALL_SERVER}") from None

    @sql.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for statement in _ON_CONNECT[backend]:
            connection.execute(statement)

    return engine


def _make_private(path: Path) -> None:
    """A new file is for its owner alone, since it holds keys and scores. SQLite copies the mode
    to the files that it keeps beside it."""
    if path.is_dir():
        raise StoreError(f"{path} is a folder; name a file, such as {path / 'sessions.db'}")
    if path.is_file() and path.stat().st_size == 1:  # SQLite would take it for empty.
        raise StoreError(f"{path} is not a database")
    try:
        # Closing a file that exists would drop this process's locks on it.
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise Unavailable(f"cannot make the database {path}: {error.strerror}") from None
