from alembic import op
from sqlalchemy_shop.models import Base

revision = "tables"
down_revision = None


def upgrade():
    Base.metadata.create_all(op.get_bind())


def downgrade():
    Base.metadata.drop_all(op.get_bind())
