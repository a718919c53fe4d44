"""Whose key it is, and what counts as the same request."""

import pytest
from shop import assert_new, assert_problem, assert_replay


def test_a_retry_is_replayed(shop):
    first = shop.post()
    assert_new(first)
    assert first.json() == {"id": 1, "note": "tea"}
    assert first.headers["Location"].endswith("/orders/1")
    assert_replay(shop.post(), first)
    assert (shop.orders(), shop.runs()) == (1, 1)


def test_another_key_is_another_request(shop):
    assert_new(shop.post(key="k1"))
    assert_new(shop.post(key="k2"))
    assert shop.orders() == 2


def test_a_key_is_the_same_quoted_or_bare(shop):
    first = shop.post(key='"k1"')
    assert_replay(shop.post(key="k1"), first)


@pytest.mark.parametrize("key", [None, "", '"open', "k" * 2000, b"caf\xe9\xff"], ids=range(5))
def test_a_bad_key_gets_400(shop, key):
    assert_problem(shop.post(key=key), 400)
    assert shop.runs() == 0


def test_a_get_ignores_the_key(shop):
    assert_new(shop.post())
    for key in None, "k1":
        assert_new(shop.post(method="GET", body=b"", key=key), 204)


def test_a_wrong_password_gets_no_replay(shop):
    assert_new(shop.post())
    assert_new(shop.post(password="wrong"), 401)


@pytest.mark.parametrize("prefix", ["", "x" * 1000], ids=["short", "long"])
def test_callers_do_not_share_keys(shop, prefix):
    first = shop.post(user=prefix + "alice")
    assert_new(shop.post(user=prefix + "bob"))
    assert_replay(shop.post(user=prefix + "alice"), first)
    assert shop.orders() == 2


def test_a_response_is_replayed_only_in_the_schema_of_its_claim(shop):
    def restart_with(setting):
        database = shop.value("SELECT current_database()")
        shop.application.db.execute(f"ALTER ROLE shop IN DATABASE {database} {setting}")
        shop.restart()

    first = shop.post()
    shop.application.db.execute("CREATE SCHEMA tenant AUTHORIZATION shop")
    try:
        restart_with("SET search_path = tenant, public")
        assert_problem(shop.post(), 422, "mismatch")
    finally:
        restart_with("RESET search_path")
    assert_replay(shop.post(), first)


def test_nothing_runs_without_a_caller(shop):
    assert_problem(shop.post("/open/orders", user=None), 401, "no_caller")
    assert shop.runs() == 0
    assert_new(shop.post("/open/orders"))


@pytest.mark.parametrize(
    "change",
    [
        {"target": "/orders/a?amount=5000"},
        {"target": "/orders/a"},
        {"target": "/orders/b?amount=5"},
        {"method": "PUT"},
        {"body": {"note": "coffee"}},
    ],
    ids=str,
)
def test_another_request_gets_422(shop, change):
    request = {"target": "/orders/a?amount=5"}
    assert_new(shop.post(**request))
    assert_problem(shop.post(**request | change), 422)
    assert shop.runs() == 1


def test_the_target_is_compared_before_it_is_decoded(shop):
    assert_new(shop.post("/orders/a%3Fb"))
    assert_problem(shop.post("/orders/a?b"), 422)


@pytest.mark.parametrize(
    "target", ["/orders/" + "p" * 3000, "/orders?q=%00", "/orders/caf%C3%A9"], ids=range(3)
)
def test_an_odd_target(shop, target):
    first = shop.post(target)
    assert_new(first)
    assert_replay(shop.post(target), first)


def test_json_is_compared_by_value(shop):
    first = shop.post(body=b'{"note": "tea", "n": 1.0}')
    assert_replay(shop.post(body=b'{ "n":1.00,"note":"tea" }'), first)


def test_json_is_compared_before_it_is_parsed(shop):
    assert_new(shop.post(body=b'{"note": "tea", "n": 9007199254740992}'))
    assert_problem(shop.post(body=b'{"note": "tea", "n": 9007199254740993}'), 422)


def test_json_that_jsonb_refuses(shop):
    first = shop.post(body={"note": "tea", "extra": "\0a"})
    assert_new(first)
    assert_replay(shop.post(body={"note": "tea", "extra": "\0a"}), first)
    assert_problem(shop.post(body={"note": "tea", "extra": "\0b"}), 422)


@pytest.mark.parametrize("body", [b"", b"\0\xff\xfe" * 20_000], ids=["empty", "binary"])
def test_any_other_body_is_compared_as_bytes(shop, body):
    request = {"target": "/raw", "content_type": "application/octet-stream"}
    first = shop.post(body=body, **request)
    assert_new(first)
    assert first.json()["size"] == len(body)
    assert_replay(shop.post(body=body, **request), first)
    assert_problem(shop.post(body=body + b"\xfd", **request), 422)


def upload(shop, boundary, content):
    head = 'Content-Disposition: form-data; name="file"; filename="a.pdf"\r\nContent-Type: application/pdf'
    body = f"--{boundary}\r\n{head}\r\n\r\n".encode() + content + f"\r\n--{boundary}--\r\n".encode()
    return shop.post("/uploads", body, content_type=f"multipart/form-data; boundary={boundary}")


@pytest.mark.parametrize("size", [3, 3_000_000])
def test_an_upload_is_compared_apart_from_its_boundary(shop, size):
    content = b"\0\xff\n" * (size // 3)
    first = upload(shop, "one", content)
    assert_new(first)
    assert first.json()["size"] == size
    assert_replay(upload(shop, "another", content), first)
    assert_problem(upload(shop, "one", content[:-1] + b"x"), 422)
    assert shop.runs() == 1
