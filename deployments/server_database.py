"""The SQLite transaction mode of the embedded Prefect server."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

from prefect.server.database.configurations import SQLITE_BEGIN_MODE, AioSqliteConfiguration
from sqlalchemy.ext.asyncio import AsyncSession, AsyncSessionTransaction


class ImmediateTransactionConfig(AioSqliteConfiguration):
    """Begins each outermost transaction IMMEDIATE, because SQLite waits for the write lock only at BEGIN.

    Most of Prefect's transactions begin DEFERRED, read, and then write. If another has written since, SQLite
    fails at once, despite its busy timeout, and the server returns 503. Prefect's client retries; its UI does not.
    """

    @asynccontextmanager
    async def begin_transaction(
        self, session: AsyncSession, with_for_update: bool = False
    ) -> AsyncGenerator[AsyncSessionTransaction, None]:
        """Begin a transaction on `session`, taking the write lock at once unless it is nested in another."""
        is_outermost = SQLITE_BEGIN_MODE.get() is None
        async with super().begin_transaction(session, with_for_update or is_outermost) as transaction:
            await session.connection()  # sends the BEGIN
            SQLITE_BEGIN_MODE.set("DEFERRED")  # a nested session must not wait for this session's lock
            yield transaction
