"""The suite's worker, on a Session or an AsyncSession."""

import asyncio
import os
from dataclasses import replace
from functools import partial

from payments import charge_message
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session
from worker_options import OPTIONS, configure_queue

from pg_idem import Queue
from pg_idem.sqlalchemy import work

from .common import URL, Credit, Order


def record_charge(session, message, receipt):
    session.add(Credit(reference=message.key, amount=message.payload["amount"]))


def request_review(session, message):
    session.add(Order(note=f"review {message.key}"))


CHARGES = Queue(name="charges", send=charge_message, finish=record_charge, on_dead=request_review)


async def record_and_commit(session, message, receipt):
    record_charge(session, message, receipt)
    await session.commit()


async def work_asynchronously():
    engine = create_async_engine(URL)
    queue = configure_queue(replace(CHARGES, finish=record_and_commit))
    async with AsyncSession(engine) as session:
        await work(session, replace(queue, send=partial(asyncio.to_thread, queue.send)), **OPTIONS)
    await engine.dispose()


if os.environ["APPLICATION"] == "fastapi":
    with Session(create_engine(URL)) as session:
        work(session, configure_queue(CHARGES), **OPTIONS)
else:
    asyncio.run(work_asynchronously())
