import os
from typing import Annotated

from canned import BODIES, user_in
from fastapi import Depends, Header, HTTPException, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, PositiveInt
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

DRIVER = "asyncpg" if os.environ["APPLICATION"] == "fastapi-asyncpg" else "psycopg"
URL = os.environ["DATABASE_URL"].replace("postgresql:", f"postgresql+{DRIVER}:")

Then = Annotated[str, Header(alias="X-Then")]


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    note: Mapped[str]


class Credit(Base):
    __tablename__ = "credits"
    id: Mapped[int] = mapped_column(primary_key=True)
    reference: Mapped[str]
    amount: Mapped[int]


class OrderIn(BaseModel):
    note: str


class OrderOut(OrderIn):
    id: int


class TopUpIn(BaseModel):
    amount: PositiveInt


class Event(BaseModel):
    id: str | int


async def any_user(authorization: Annotated[str, Header()] = ""):
    return user_in(authorization)


async def current_user_id(user: Annotated[str | None, Depends(any_user)]):
    if not user:
        raise HTTPException(401)
    return user


def answer(order, then, response):
    if then in BODIES:
        body, headers = BODIES[then]
        return Response(body, 201, headers)
    if then == "stream":
        return StreamingResponse(iter(["one", "two"]), 201, media_type="text/plain")
    response.status_code = int(then) if then.isdigit() else 201
    response.headers["Location"] = f"/orders/{order.id}"
    response.headers.append("Link", "</a>")
    response.headers.append("Link", "</b>")
    response.set_cookie("seen", "1")
    return OrderOut(id=order.id, note=order.note)
