"""idem's errors. Do not edit: clients/python/test/errors.sql writes this from the view idem.errors."""

from typing import ClassVar


class IdemError(Exception):
    """An error with one of idem's own SQLSTATEs. Its status is the HTTP status to answer with."""

    sqlstate: ClassVar[str]
    status: ClassVar[int]


class IllegalTransition(IdemError):
    sqlstate = "23I01"
    status = 409


class RepeatedTransition(IdemError):
    sqlstate = "23I02"
    status = 409


class StaleWrite(IdemError):
    sqlstate = "23I03"
    status = 409


class PreconditionRequired(IdemError):
    sqlstate = "23I04"
    status = 428


class AppendOnly(IdemError):
    sqlstate = "23I05"
    status = 500


class ExclusiveFact(IdemError):
    sqlstate = "23I06"
    status = 409


class KeyMismatch(IdemError):
    sqlstate = "23I07"
    status = 422


class ClaimLost(IdemError):
    sqlstate = "23I08"
    status = 409


class LeaseLost(IdemError):
    sqlstate = "23I09"
    status = 409


class InsufficientFunds(IdemError):
    sqlstate = "23I10"
    status = 402


class TransferRefused(IdemError):
    sqlstate = "23I11"
    status = 422


class ClaimUnfinished(IdemError):
    sqlstate = "23I12"
    status = 500


# The name and HTTP status of each SQLSTATE, with those of PostgreSQL's own that idem raises.
SQLSTATES = {
    "0A000": ("feature_not_supported", 500),
    "22004": ("null_value_not_allowed", 500),
    "22023": ("invalid_parameter_value", 500),
    "23I01": ("illegal_transition", 409),
    "23I02": ("repeated_transition", 409),
    "23I03": ("stale_write", 409),
    "23I04": ("precondition_required", 428),
    "23I05": ("append_only", 500),
    "23I06": ("exclusive_fact", 409),
    "23I07": ("key_mismatch", 422),
    "23I08": ("claim_lost", 409),
    "23I09": ("lease_lost", 409),
    "23I10": ("insufficient_funds", 402),
    "23I11": ("transfer_refused", 422),
    "23I12": ("claim_unfinished", 500),
    "25000": ("invalid_transaction_state", 500),
    "25001": ("active_sql_transaction", 500),
    "25006": ("read_only_sql_transaction", 503),
    "2D000": ("invalid_transaction_termination", 500),
    "40001": ("serialization_failure", 409),
    "40P01": ("deadlock_detected", 409),
    "42501": ("insufficient_privilege", 500),
    "53100": ("disk_full", 503),
    "54000": ("program_limit_exceeded", 500),
    "55P03": ("lock_not_available", 409),
}
