"""The lost-update guard and the webhook helper, with SQLAlchemy's ORM and Alembic."""

import asyncio
import subprocess
from itertools import permutations, product

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import create_engine, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from pg_idem import Webhook, alembic, errors
from pg_idem.sqlalchemy import apply_event, install

STATES = ["pending", "paid", "refunded"]
engine = create_engine("postgresql+psycopg://shop_test@/sqlalchemy_guards")
install(engine)


class Base(DeclarativeBase):
    pass


class Card(Base):
    __tablename__ = "cards"
    id: Mapped[int] = mapped_column(primary_key=True)
    balance: Mapped[int]


class Charge(Base):
    __tablename__ = "charges"
    id: Mapped[str] = mapped_column(primary_key=True)
    status: Mapped[str]


def migrate(step, *arguments, **options):
    with engine.begin() as connection, Operations.context(MigrationContext.configure(connection)):
        step(*arguments, **options)


@pytest.fixture(scope="module", autouse=True)
def database():
    subprocess.run(["createdb", "-U", "shop_test", "-T", "idem_template", "sqlalchemy_guards"], check=True)
    Base.metadata.create_all(engine)
    transitions = {"pending": ["paid"], "paid": ["refunded"]}
    options = {"initial": ["pending"], "action": "raise", "validate": False}
    migrate(alembic.add_state_machine, "charges", "status", transitions, **options)
    yield
    engine.dispose()


def spend(amount, after_load=lambda: None):
    with Session(engine) as session, session.begin():
        card = session.get(Card, 1)
        after_load()
        card.balance -= amount
        return card.balance


def test_a_plain_load_and_save_raises_unless_the_guard_only_logs():
    with Session(engine) as session, session.begin():
        session.add(Card(id=1, balance=100))
    migrate(alembic.add_lost_update_guard, "cards", ["balance"])
    with pytest.raises(errors.StaleWrite):
        spend(60, lambda: spend(70))

    migrate(alembic.add_lost_update_guard, "cards", action="log")
    assert spend(60, lambda: spend(70)) == -30
    migrate(alembic.remove_lost_update_guard, "cards")
    with engine.connect() as connection:
        assert connection.scalars(text("SELECT kind FROM idem.guards")).all() == ["state_machine"]


def make_webhook(load_state, save_state, fetch_state):
    callbacks = {"load_state": load_state, "save_state": save_state, "fetch_state": fetch_state}
    return Webhook(scope="psp", table="charges", column="status", **callbacks)


def test_events_end_in_the_last_state_in_every_order_and_with_duplicates():
    webhook = make_webhook(
        lambda session, subject: getattr(session.get(Charge, subject), "status", None),
        lambda session, subject, state: session.merge(Charge(id=subject, status=state)),
        lambda subject: "refunded",
    )
    with Session(engine) as session:
        for step, order in product((0, 1), permutations(range(3))):
            subject, pending = f"{step} {order}", [*order, *order]
            for index in pending:
                try:
                    apply_event(session, webhook, f"{subject} {index}", subject, step * index, STATES[index])
                except errors.IllegalTransition:
                    pending.append(index)
                    assert len(pending) < 50
            assert webhook.load_state(session, subject) == "refunded"


def test_a_webhook_may_have_async_callbacks():
    async def load_state(session, subject):
        return getattr(await session.get(Charge, subject), "status", None)

    async def save_state(session, subject, state):
        await session.merge(Charge(id=subject, status=state))

    async def fetch_state(subject):
        return "refunded"

    async def deliver_events():
        async_engine = create_async_engine(engine.url)
        webhook = make_webhook(load_state, save_state, fetch_state)
        async with AsyncSession(async_engine) as session:
            results = [await apply_event(session, webhook, key, "async", 1, "pending") for key in "aab"]
            results.append(await load_state(session, "async"))
        await async_engine.dispose()
        return results

    assert asyncio.run(deliver_events()) == ["new", "replay", "tied", "refunded"]
