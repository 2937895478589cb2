"""Follows a MySQL connection's statements, since neither Django nor MySQL will say whether it has written."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from django.db.backends.base.base import BaseDatabaseWrapper

if TYPE_CHECKING:
    from django.db.backends.mysql.base import CursorWrapper, DatabaseWrapper

_START = r"(?:^|;|\*/)\s*(?:(?:--|#)[^\n]*\n\s*)*"
# Whatever is not plainly a read counts as a write.
_READ = re.compile(r"[\s(]*(?:SELECT|SHOW|SAVEPOINT|RELEASE|ROLLBACK)\b[^;]*;?\s*", re.I)
_BEGIN = re.compile(_START + r"(?:BEGIN|START\s+TRANSACTION)\b", re.I)
_END = re.compile(r"\s*(?:COMMIT|ROLLBACK)\s*;?\s*", re.I)
_TO_SAVEPOINT = re.compile(r"\s*ROLLBACK\s+(?:WORK\s+)?TO\b", re.I)
_SET_ISOLATION = re.compile(_START + r"SET\b[^;]*isolation", re.I)


class Watch:
    """One of the connection's `execute_wrappers`."""

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self._connection = connection
        self.undone = 0  # how often writes have been rolled back
        self.reset()
        self.wrote = in_transaction(connection)  # What went before is unknown.
        # At the front, because Django's execute_wrapper() pops the last.
        connection.execute_wrappers.insert(0, self)
        # Django has no signal for the end of a transaction, and callproc() skips the wrappers.
        commit, rollback, create_cursor = connection.commit, connection.rollback, connection.create_cursor
        vars(connection).update(
            commit=lambda: self._end(commit, undoes=False),
            rollback=lambda: self._end(rollback, undoes=True),
            create_cursor=lambda name=None: self._watch_procedures(create_cursor(name)),
        )

    def reset(self) -> None:
        """Is for a new session."""
        self.wrote = False
        self.begun_by_sql = False
        self._read_committed: bool | None = None

    def read_committed(self) -> bool:
        """Asks the server once, since `init_command` or the server's default may have set the level."""
        if self._read_committed is None:
            mysql = cast("DatabaseWrapper", self._connection)
            try:
                variable = "tx_isolation" if mysql.mysql_is_mariadb else "transaction_isolation"
                with mysql.connection.cursor() as cursor:
                    cursor.execute(f"SELECT @@session.{variable}")
                    self._read_committed = cursor.fetchone()[0] == "READ-COMMITTED"
            except mysql.Database.Error:
                return False
        return bool(self._read_committed)

    def __call__(
        self,
        execute: Callable[[str, object, bool, dict[str, object]], object],
        sql: str,
        params: object,
        many: bool,
        context: dict[str, object],
    ) -> object:
        self._note(str(sql))
        return execute(sql, params, many, context)

    def _note(self, sql: str) -> None:
        if self.wrote and _TO_SAVEPOINT.match(sql):
            self.undone += 1
        if _READ.fullmatch(sql) and not self.begun_by_sql:
            return
        self.wrote = in_transaction(self._connection)
        if _SET_ISOLATION.search(sql):
            self._read_committed = False  # The variable does not show every such change.
        if _BEGIN.search(sql):
            self.begun_by_sql = True
        elif self.begun_by_sql and _END.fullmatch(sql):
            self.begun_by_sql = False
            self.undone += "ROLLBACK" in sql.upper()

    def _end(self, end: Callable[[], None], *, undoes: bool) -> None:
        self.undone += undoes and self.wrote
        end()
        self.wrote = self.begun_by_sql = False

    def _watch_procedures(self, cursor: object) -> object:
        call = cast("CursorWrapper", cursor).callproc

        def callproc(*args: object) -> object:
            self._note("CALL")
            return call(*args)

        vars(cursor)["callproc"] = callproc
        return cursor


def in_transaction(connection: BaseDatabaseWrapper) -> bool:
    """Unlike get_autocommit(), it opens no connection."""
    return connection.connection is not None and (connection.in_atomic_block or not connection.autocommit)


def watch_of(connection: BaseDatabaseWrapper) -> Watch | None:
    """Starts watching if need be. Only MySQL is watched."""
    if connection.vendor != "mysql":
        return None
    watches = (wrapper for wrapper in connection.execute_wrappers if isinstance(wrapper, Watch))
    return next(watches, None) or Watch(connection)
