"""The suite's routes on an AsyncSession."""

import asyncio
import os
import uuid
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Request, Response, UploadFile
from payments import authorize, capture, charge, find_authorization, find_charge
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError, InvalidRequestError
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import pg_idem
from pg_idem import Declined, NotSent, OutsideCall, define_workflow
from pg_idem.fastapi import IdemRoute, calls_outside, idempotent, idempotent_workflow
from pg_idem.sqlalchemy import install, once, recover

from .common import URL, Credit, Event, Order, OrderIn, Then, TopUpIn, answer, any_user, current_user_id
from .steps import book, record_failure, release, reserve

engine = create_async_engine(URL)
install(engine)
router = APIRouter(route_class=IdemRoute)


async def get_session():
    async with AsyncSession(engine) as session:
        yield session


SessionDep = Annotated[AsyncSession, Depends(get_session)]


async def insert(session, then="", note=""):
    session.add(order := Order(note=note))
    await session.flush()
    if then == "raise":
        raise RuntimeError("as the suite asked")
    if then == "swallow":
        with suppress(DBAPIError):
            await session.execute(text("SELECT 1 / 0"))
    if then in ("COMMIT", "ROLLBACK"):
        try:
            await session.execute(text(then))
        except InvalidRequestError:
            session.add(Order(note="rejected"))
    if then == "nested":
        async with session.begin():
            session.add(Order(note="released"))
        with suppress(DBAPIError):
            async with session.begin():
                session.add(Order(note="rolled back"))
                await session.flush()
                await session.execute(text("SELECT 1 / 0"))
    return order


async def orders(body: OrderIn, session: SessionDep, response: Response, then: Then = ""):
    result = answer(await insert(session, then, body.note), then, response)
    await session.commit()
    return result


for path in "/orders", "/orders/{anything}":
    router.api_route(path, methods=["POST", "PUT"])(idempotent(caller=current_user_id)(orders))
router.post("/strict/orders")(idempotent(caller=current_user_id, keep={201, 404}, wait=timedelta(0))(orders))
router.post("/open/orders")(idempotent(caller=any_user)(orders))
router.post("/plain/orders", dependencies=[Depends(current_user_id)])(orders)


@router.get("/orders", status_code=204)
@idempotent(caller=current_user_id)
async def list_orders(session: SessionDep):
    pass


@router.post("/raw", status_code=201)
@idempotent(caller=current_user_id)
async def raw(request: Request, session: SessionDep):
    await insert(session)
    return {"size": len(await request.body())}


@router.post("/uploads", status_code=201)
@idempotent(caller=current_user_id)
async def upload(file: UploadFile, session: SessionDep):
    await insert(session)
    return {"size": len(await file.read())}


@router.post("/webhooks")
async def webhook(event: Event, session: SessionDep, then: Then = ""):
    await once(session, "payment webhook", event.id, lambda session: insert(session, then))


in_thread = partial(partial, asyncio.to_thread)


@define_workflow(name="pay-order", wait=timedelta(seconds=30), status=201)
async def pay_order(context, payment):
    order, amount = payment["order"], payment["amount"]
    await context.run_transaction("reserve", reserve, order, amount)
    try:
        reference = await context.call_external(
            "authorize", call=in_thread(authorize, amount), inquire=in_thread(find_authorization), max_tries=2
        )
        await context.call_external("capture", call=in_thread(capture, amount), idempotent=True)
        await context.run_transaction("book", book, reference, amount)
    except (Declined, NotSent):
        await context.run_transaction("release", release, order)
        raise
    return {"order": order, "reference": reference}


@router.post("/payments")
@idempotent_workflow(pay_order, caller=current_user_id)
async def pay(payment: dict, session: SessionDep):
    return payment


async def credit(session, state, receipt):
    session.add(Credit(reference=state["reference"], amount=state["amount"]))
    await session.flush()
    return pg_idem.Response.json({"reference": state["reference"]})


async def top_up(body: TopUpIn, session: SessionDep):
    session.add(Order(note="prepared"))
    return {"reference": str(uuid.uuid4()), "amount": body.amount}


TOP_UP = OutsideCall(
    name="top-up",
    send=in_thread(charge),
    inquire=in_thread(find_charge),
    finish=credit,
    on_failure=record_failure,
    wait=timedelta(0),
)
router.post("/top-ups")(calls_outside(TOP_UP, caller=current_user_id)(top_up))
router.post("/payouts")(calls_outside(replace(TOP_UP, name="payout"), caller=current_user_id)(top_up))

app = FastAPI()
app.include_router(router)


async def run(loop, what):
    async with AsyncSession(engine) as session:
        await loop(session, what, poll=0.1)
    await engine.dispose()


def run_recover():
    workflow = pay_order if os.environ.get("RECOVER") == "pay-order" else TOP_UP
    asyncio.run(run(recover, workflow))
