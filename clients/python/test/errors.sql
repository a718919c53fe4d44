-- Writes src/pg_idem/errors.py.
SELECT $$"""idem's errors. Do not edit: clients/python/test/errors.sql writes this from the view idem.errors."""

from typing import ClassVar


class IdemError(Exception):
    """An error with one of idem's own SQLSTATEs. Its status is the HTTP status to answer with."""

    sqlstate: ClassVar[str]
    status: ClassVar[int]

$$ || string_agg(format(E'\nclass %s(IdemError):\n    sqlstate = "%s"\n    status = %s\n\n',
                        replace(initcap(name), '_', ''), sqlstate, status), '' ORDER BY sqlstate)
          FILTER (WHERE sqlstate LIKE '__I%')
   || E'\n# The name and HTTP status of each SQLSTATE, with those of PostgreSQL''s own that idem raises.\n'
   || E'SQLSTATES = {\n'
   || string_agg(format(E'    "%s": ("%s", %s),\n', sqlstate, name, status), '' ORDER BY sqlstate)
   || '}'
FROM idem.errors;
