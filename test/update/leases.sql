INSERT INTO kept VALUES ('lease', idem.acquire_lease('bank', '1 day', holder => 'ann')),
                        ('lapsed', idem.acquire_lease('lapsed', '1 us')),
                        ('released', idem.acquire_lease('released', '1 day')),
                        ('slot', idem.acquire_lease('pool', '1 day', slots => 2)),
                        ('lock id', idem.lock_id('a'));
SELECT idem.release_lease('released', fence('released'));

--> NULL | SELECT idem.acquire_lease('bank', '1 s')
--> true | SELECT idem.renew_lease('bank', fence('lease'), '1 s')
--> true | SELECT idem.check_lease('bank', fence('lease'))
--> true | SELECT idem.release_lease('bank', fence('lease'))
--> 23I09 | SELECT idem.check_lease('released', fence('released'))
--> true | SELECT idem.acquire_lease('lapsed', '1 s') > fence('lapsed')
--> true | SELECT idem.acquire_lease('pool', '1 s', slots => 2) > fence('slot')
--> true | SELECT idem.lock_id('a') = fence('lock id')
--> 1 | SELECT idem.lock('a'); SELECT count(*) FROM idem.lock_holders('a')
