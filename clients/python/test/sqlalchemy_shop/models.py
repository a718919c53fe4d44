from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from pg_idem.sqlalchemy import Versioned


class Base(DeclarativeBase):
    pass


class Order(Versioned, Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    status: Mapped[str] = mapped_column(default="ordered")
    note: Mapped[str] = mapped_column(default="")


class Payment(Base):
    __tablename__ = "payments"
    reference: Mapped[str] = mapped_column(primary_key=True)


class Refusal(Base):
    __tablename__ = "refusals"
    reference: Mapped[str] = mapped_column(primary_key=True)
