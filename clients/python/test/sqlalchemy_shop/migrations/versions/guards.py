from pg_idem import alembic as idem

revision = "guards"
down_revision = "tables"


def upgrade():
    idem.create_extension()
    idem.add_state_machine(
        "orders", "status", {"ordered": ["billed"], "billed": ["shipped"]}, initial=["ordered"]
    )
    idem.add_version("orders")
    idem.add_ledger("payments", ["reference"])


def downgrade():
    idem.remove_ledger("payments")
    idem.remove_version("orders")
    idem.remove_state_machine("orders", "status")
