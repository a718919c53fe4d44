"""A client of the PostgreSQL extension idem.

The names here suit every framework. The rest is in pg_idem.django, pg_idem.fastapi, pg_idem.sqlalchemy and
pg_idem.alembic.
"""

from ._http import KEEP, Response
from ._outside import OutsideCall
from ._queue import Message, Postpone, Queue
from ._run import NEVER_HAPPENED, AsyncRun, Declined, NotSent, Run
from ._webhooks import Webhook
from ._workflow import Workflow, WorkflowError, define_workflow
from .errors import IdemError

__all__ = [
    "KEEP",
    "NEVER_HAPPENED",
    "AsyncRun",
    "Declined",
    "IdemError",
    "Message",
    "NotSent",
    "OutsideCall",
    "Postpone",
    "Queue",
    "Response",
    "Run",
    "Webhook",
    "Workflow",
    "WorkflowError",
    "define_workflow",
]
