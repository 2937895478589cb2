"""Whether what this thread reads from its databases may be cached."""

from collections.abc import Callable

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from ..errors import warn_once
from .watch import in_transaction, watch_of


class OpenTransaction(Exception):
    """The loader endpoint was called inside a transaction, as one that a middleware opened."""


class Storable:
    """The `store` of one read: it is asked before the load, and again after it."""

    def __init__(self) -> None:
        self._undone: int | None = None

    def __call__(self) -> bool:
        # The load itself may write, read and roll back.
        undone = sum(watch.undone for watch in map(watch_of, _connections()) if watch)
        if self._undone is None:
            self._undone = undone
        if undone == self._undone and all(map(_sees_latest_commit, _connections())):
            return True
        warn_once("a value was not cached, since its transaction is not READ COMMITTED or has written")
        return False


def watch_connections() -> None:
    """Is for those that were opened before this module was imported."""
    for connection in _connections():
        watch_of(connection)


def after_commits(action: Callable[[], object]) -> None:
    """Runs `action` after the commit of each `atomic` that is open."""
    for connection in _connections():
        if connection.in_atomic_block:
            connection.on_commit(action, robust=True)


def drop_snapshots() -> None:
    """Makes sure that the next SELECT sees the latest commit and nothing else."""
    for connection in _connections():
        if _sees_latest_commit(connection):
            continue
        watch = watch_of(connection)
        if connection.in_atomic_block or (watch and (watch.wrote or watch.begun_by_sql)):
            raise OpenTransaction
        connection.rollback()  # Autocommit is off, and an earlier request may have left its snapshot.


def _sees_latest_commit(connection: BaseDatabaseWrapper) -> bool:
    watch = watch_of(connection)
    if watch and watch.begun_by_sql and connection.connection is not None:
        return False
    if not in_transaction(connection):
        return True
    return watch is not None and not watch.wrote and watch.read_committed()


def _connections() -> list[BaseDatabaseWrapper]:
    return list(connections.all(initialized_only=True))


@receiver(connection_created)
def _connected(connection: BaseDatabaseWrapper, **_: object) -> None:
    if watch := watch_of(connection):
        watch.reset()
