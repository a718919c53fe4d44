INSERT INTO kept VALUES ('token', idem.issue_token('login', 'ann', '1 day', '{"a": 1}')),
                        ('used token', idem.issue_token('login', 'bob', '1 day')),
                        ('expired token', idem.issue_token('login', 'cy', '1 us'));
SELECT idem.consume_token('login', kept('used token'));

--> ok ann {"a": 1} | SELECT concat_ws(' ', outcome, subject, payload) FROM idem.consume_token('login', kept('token'))
--> used | SELECT outcome FROM idem.consume_token('login', kept('used token'), 'bob')
--> expired | SELECT outcome FROM idem.check_token('login', kept('expired token'))
--> 1 | SELECT idem.revoke_tokens('login', 'ann')
