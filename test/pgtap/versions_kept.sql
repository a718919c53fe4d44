-- Under the increment style, "SET version = version" keeps the version.
BEGIN;
SELECT no_plan();

CREATE TABLE posts (id int PRIMARY KEY, like_count int DEFAULT 0, lock_version int DEFAULT 5);
CREATE TABLE parts (LIKE posts INCLUDING ALL) PARTITION BY LIST (id);
CREATE TABLE part_1 PARTITION OF parts FOR VALUES IN (1);
CREATE TABLE part_2 (lock_version int, like_count int, id int NOT NULL);
ALTER TABLE parts ATTACH PARTITION part_2 DEFAULT;
INSERT INTO posts VALUES (1, 5), (2, 5);
INSERT INTO parts TABLE posts;
CREATE TABLE copies AS TABLE posts;
SELECT idem.add_version('posts', 'lock_version'), idem.add_version('parts', 'lock_version');

SELECT throws_ok(statement, '23I03', NULL, statement) FROM unnest(ARRAY[
    'UPDATE posts SET lock_version = 5',
    'UPDATE posts SET lock_version = 5 WHERE lock_version = 5',
    'UPDATE posts SET lock_version = like_count',
    'UPDATE parts SET lock_version = like_count WHERE id = 2',
    'UPDATE posts SET lock_version = c.lock_version FROM copies c WHERE c.id = posts.id',
    'INSERT INTO posts VALUES (1) ON CONFLICT (id) DO UPDATE SET lock_version = excluded.lock_version',
    'WITH kept AS (UPDATE posts SET lock_version = lock_version WHERE id = 1)
     UPDATE posts SET lock_version = 5 WHERE id = 2']) statement;

SELECT lives_ok(statement, statement) FROM unnest(ARRAY[
    'UPDATE posts SET like_count = like_count + 1, lock_version = lock_version',
    'UPDATE posts SET lock_version = posts.lock_version FROM copies c WHERE c.id = posts.id',
    'INSERT INTO posts VALUES (1) ON CONFLICT (id) DO UPDATE SET lock_version = posts.lock_version',
    'UPDATE parts SET lock_version = lock_version',
    'UPDATE parts SET id = 3, lock_version = lock_version WHERE id = 1']) statement;
SELECT is(array_agg(DISTINCT lock_version), '{5}', 'the version is unchanged') FROM (TABLE posts UNION TABLE parts) t;
SELECT lives_ok('UPDATE posts SET lock_version = 6', 'a copy that was loaded before can still be saved');

SELECT idem.add_version('posts', 'lock_version', 'echo');
UPDATE posts SET lock_version = lock_version;
SELECT is(min(lock_version), 7, 'the echo style still increments it') FROM posts;

SELECT * FROM finish();
ROLLBACK;
