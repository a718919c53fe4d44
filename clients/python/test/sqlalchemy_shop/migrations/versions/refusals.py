from pg_idem import alembic as idem

revision = "refusals"
down_revision = "guards"

ODD = """it's "100%", a\\b :c %(d)s {é}"""


def upgrade():
    idem.add_state_machine("refusals", "reference", {ODD: ["b"]}, initial=[ODD])
    idem.add_ledger("refusals", ["reference"])
    idem.add_exclusion(["payments", "refusals"])


def downgrade():
    idem.remove_exclusion(["payments", "refusals"])
    idem.remove_ledger("refusals")
    idem.remove_state_machine("refusals", "reference")
