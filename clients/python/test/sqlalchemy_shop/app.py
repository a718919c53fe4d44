from typing import Annotated

from fastapi import Depends, FastAPI
from pydantic import BaseModel
from sqlalchemy import create_engine
from sqlalchemy.orm import Session, sessionmaker

from pg_idem.fastapi import IdemRoute, idempotent
from pg_idem.sqlalchemy import call, install, once

from .models import Order, Payment

engine = create_engine("postgresql+psycopg://shop_test@/sqlalchemy_shop")
install(engine)
sessions = sessionmaker(engine)


def get_session():
    with sessions.begin() as session:
        yield session


def current_user_id():
    return 1


SessionDep = Annotated[Session, Depends(get_session)]


class OrderIn(BaseModel):
    note: str


class Event(BaseModel):
    id: str
    reference: str


app = FastAPI()
app.router.route_class = IdemRoute


@app.post("/orders", status_code=201)
@idempotent(caller=current_user_id)
def create_order(body: OrderIn, session: SessionDep):
    session.add(order := Order(note=body.note))
    session.flush()
    return {"id": order.id}


@app.post("/orders/{id}/bill")
def bill_order(id: int, session: SessionDep):
    session.get_one(Order, id).transition(status="billed")
    call(session, "enqueue", "mail", f"invoice:{id}", {"order": id})
    session.commit()


@app.post("/webhooks")
def payment_webhook(event: Event, session: SessionDep):
    once(
        session, "payment webhook", event.id, lambda session: session.add(Payment(reference=event.reference))
    )
