"""The suite's routes on a Session."""

import os
import uuid
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Annotated

from fastapi import Depends, FastAPI, Request, Response, UploadFile
from payments import charge, define_pay_order, find_charge
from sqlalchemy import create_engine, text
from sqlalchemy.exc import DBAPIError, InvalidRequestError
from sqlalchemy.orm import Session

import pg_idem
from pg_idem import OutsideCall
from pg_idem.fastapi import IdemRoute, calls_outside, idempotent, idempotent_workflow
from pg_idem.sqlalchemy import once, recover

from .common import URL, Credit, Event, Order, OrderIn, Then, TopUpIn, answer, any_user, current_user_id
from .steps import book, record_failure, release, reserve

engine = create_engine(URL)
app = FastAPI()
app.router.route_class = IdemRoute


def get_session():
    with Session(engine) as session:
        yield session


SessionDep = Annotated[Session, Depends(get_session)]


def insert(session, then="", note=""):
    session.add(order := Order(note=note))
    session.flush()
    if then == "raise":
        raise RuntimeError("as the suite asked")
    if then == "swallow":
        with suppress(DBAPIError):
            session.execute(text("SELECT 1 / 0"))
    if then in ("COMMIT", "ROLLBACK"):
        try:
            session.execute(text(then))
        except InvalidRequestError:
            session.add(Order(note="rejected"))
    if then == "nested":
        with session.begin():
            session.add(Order(note="released"))
        with suppress(DBAPIError), session.begin():
            session.add(Order(note="rolled back"))
            session.flush()
            session.execute(text("SELECT 1 / 0"))
    return order


def orders(body: OrderIn, session: SessionDep, response: Response, then: Then = ""):
    result = answer(insert(session, then, body.note), then, response)
    session.commit()
    return result


for path in "/orders", "/orders/{anything}":
    app.api_route(path, methods=["POST", "PUT"])(idempotent(caller=current_user_id)(orders))
app.post("/strict/orders")(idempotent(caller=current_user_id, keep={201, 404}, wait=timedelta(0))(orders))
app.post("/open/orders")(idempotent(caller=any_user)(orders))
app.post("/plain/orders", dependencies=[Depends(current_user_id)])(orders)


@app.get("/orders", status_code=204)
@idempotent(caller=current_user_id)
def list_orders(session: SessionDep):
    pass


@app.post("/raw", status_code=201)
@idempotent(caller=current_user_id)
async def raw(request: Request, session: SessionDep):
    session.add(Order(note=""))
    return {"size": len(await request.body())}


@app.post("/uploads", status_code=201)
@idempotent(caller=current_user_id)
def upload(file: UploadFile, session: SessionDep):
    insert(session)
    return {"size": len(file.file.read())}


@app.post("/webhooks")
def webhook(event: Event, session: SessionDep, then: Then = ""):
    once(session, "payment webhook", event.id, lambda session: insert(session, then))


pay_order = define_pay_order(reserve, book, release)


@app.post("/payments")
@idempotent_workflow(pay_order, caller=current_user_id)
def pay(payment: dict, session: SessionDep):
    return payment


def credit(session, state, receipt):
    session.add(Credit(reference=state["reference"], amount=state["amount"]))
    return pg_idem.Response.json({"reference": state["reference"]})


TOP_UP = OutsideCall(
    name="top-up",
    send=charge,
    inquire=find_charge,
    finish=credit,
    on_failure=record_failure,
    wait=timedelta(0),
)


@app.post("/top-ups")
@calls_outside(TOP_UP, caller=current_user_id)
def top_up(body: TopUpIn, session: SessionDep):
    session.add(Order(note="prepared"))
    return {"reference": str(uuid.uuid4()), "amount": body.amount}


app.post("/payouts")(
    calls_outside(replace(TOP_UP, name="payout"), caller=current_user_id)(top_up.__wrapped__)
)


def run_recover():
    workflow = pay_order if os.environ.get("RECOVER") == "pay-order" else TOP_UP
    with Session(engine) as session:
        recover(session, workflow, poll=0.1)
