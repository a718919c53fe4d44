"""Run by Django's own test runner, as an ordinary role, so that the documented set-up is tested too."""

import asyncio
import io
import json
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import Mock, patch

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.db import DatabaseError, DataError, connection, transaction
from django.db.models.signals import post_save
from django.http import FileResponse, HttpResponse, JsonResponse
from django.test import Client, TestCase, TransactionTestCase, modify_settings
from django.urls import path
from django.views import View
from rest_framework.decorators import api_view, permission_classes
from rest_framework.response import Response as RestResponse
from rest_framework.views import APIView

from pg_idem import NotSent, OutsideCall, Postpone, Queue, Response, define_workflow, errors
from pg_idem.django import call, calls_outside, idempotent, recover, run_workflow, work
from pg_idem.django.testing import any_state

from . import views
from .models import Gift, Order, Payment, Refusal

urlpatterns = []
sign_in = modify_settings(MIDDLEWARE={"append": "django_shop.tests.as_user_1"})


def as_user_1(get_response):
    def middleware(request):
        request.user = SimpleNamespace(pk=1, is_authenticated=True)
        return get_response(request)

    return middleware


def request(view, data=None, key="k", method="post", client=None, headers=(), **options):
    name = f"view/{id(view)}"
    urlpatterns.append(path(name, view))
    send = getattr(client or Client(), method)
    return send(f"/{name}", data, headers={"Idempotency-Key": key, **dict(headers)}, **options)


def sql(query):
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchall()


def elsewhere(action):
    """Runs it on another connection."""

    def run():
        try:
            return action()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result()


def make_order(request):
    return JsonResponse({"id": Order.objects.create().pk}, status=201)


def outside(send, **more):
    options = {"inquire": send, "finish": lambda state, receipt: Response.json([state, receipt])}
    return OutsideCall(name="top-up", send=send, **options | more)


@sign_in
class ViewTests(TransactionTestCase):
    def assertRunsOnce(self, view, data=None, **options):
        first, second = request(view, data, **options), request(view, data, **options)
        self.assertEqual((first.status_code, second.status_code), (201, 201))
        self.assertEqual(second["Idempotent-Replayed"], "true")
        self.assertEqual(b"".join(first), second.content)
        self.assertEqual(Order.objects.count(), 1)

    def test_the_one_line(self):
        self.assertRunsOnce(views.create_order, {"note": "tea"})

    def test_a_class_based_view_whose_get_needs_no_key(self):
        class Orders(View):
            @idempotent
            def dispatch(self, request):
                return make_order(request) if request.method == "POST" else HttpResponse("list")

        self.assertRunsOnce(Orders.as_view())
        self.assertEqual(request(Orders.as_view(), method="get", key="").content, b"list")

    def test_an_async_view_is_in_the_transaction(self):
        @transaction.non_atomic_requests
        @idempotent
        async def view(request):
            order = await Order.objects.acreate()
            return JsonResponse({"id": order.pk}, status=int(request.POST["status"]))

        self.assertEqual(request(view, {"status": 400}).status_code, 400)
        self.assertRunsOnce(view, {"status": 201})

    def test_a_file_response(self):
        self.assertRunsOnce(
            idempotent(lambda r: make_order(r) and FileResponse(io.BytesIO(b"%PDF"), status=201))
        )

    @modify_settings(MIDDLEWARE={"prepend": "django.middleware.csrf.CsrfViewMiddleware"})
    def test_an_upload_that_the_csrf_check_has_parsed(self):
        client = Client(enforce_csrf_checks=True)
        client.cookies[settings.CSRF_COOKIE_NAME] = token = "t" * 32
        view = idempotent(lambda request: HttpResponse(request.FILES["file"].read(), status=201))

        def upload(content, name="a", note="tea"):
            data = {"file": SimpleUploadedFile(name, content), "note": note}
            return request(view, data, client=client, headers={"X-CSRFToken": token})

        self.assertEqual([upload(b"1").content, upload(b"1")["Idempotent-Replayed"]], [b"1", "true"])
        for other in upload(b"2"), upload(b"1", name="b"), upload(b"1", note="coffee"):
            self.assertEqual(other.status_code, 422)

    def test_json_that_a_permission_has_parsed(self):
        class Reads:
            def has_permission(self, request, view):
                return request.data["amount"] > 0

        @api_view(["POST"])
        @permission_classes([Reads])
        @idempotent(caller=lambda request: uuid.UUID(int=1))
        def view(request):
            return RestResponse({"id": Order.objects.create().pk}, 201)

        self.assertRunsOnce(view, {"amount": 5}, content_type="application/json")
        self.assertEqual(request(view, {"amount": 6}, content_type="application/json").status_code, 422)

    def test_an_override_of_finalize_response_runs_once(self):
        class Orders(APIView):
            @idempotent(caller=lambda request: 1)
            def post(self, request):
                return RestResponse(1, 201)

            def finalize_response(self, request, response):
                if isinstance(response, RestResponse):
                    response.data = {"order": Order.objects.create().status}
                return super().finalize_response(request, response)

        self.assertRunsOnce(Orders.as_view())
        self.assertEqual(request(Orders.as_view(), key="k2").json(), {"order": "ordered"})

    def test_it_refuses_to_stand_before_rest_frameworks_authentication(self):
        with self.assertRaises(ImproperlyConfigured), self.assertLogs("django.request"):
            request(idempotent(api_view(["POST"])(make_order)))

    def test_a_caller_must_be_an_id(self):
        for caller in object(), True, b"1", 1.5, f"user:{object()}":
            with self.assertRaises(TypeError), self.assertLogs("django.request"):
                request(idempotent(caller=Mock(return_value=caller))(make_order))
        for caller in None, "", "user:None", "None", "user:", "None/7", "AnonymousUser":
            self.assertEqual(
                request(idempotent(caller=Mock(return_value=caller))(make_order)).status_code, 401
            )
        self.assertRunsOnce(idempotent(caller=lambda request: 0)(make_order))

    def test_callers_of_two_models_with_one_pk_share_no_keys(self):
        user = Order(pk=1)

        def view(request):
            user.is_authenticated, request.user = True, user
            return idempotent(make_order)(request)

        ann = request(view).json()
        self.assertEqual(request(view).json(), ann)
        user = Payment(pk=1)
        self.assertNotEqual(request(view).json(), ann)

    def test_one_idempotent_view_may_call_another(self):
        class Orders(APIView):
            @idempotent(caller=lambda request: 1)
            def put(self, request):
                return RestResponse(Order.objects.create().pk, 201)

            @idempotent(caller=lambda request: 1)
            def post(self, request):
                return self.put(request)

        self.assertRunsOnce(Orders.as_view())

    def test_ttl_and_wait_are_passed_on(self):
        request(idempotent(ttl=timedelta(days=3), wait=timedelta(seconds=1))(make_order))
        self.assertEqual(sql("SELECT expires_at > now() + '2 days' FROM idem.keys"), [(True,)])

    def test_a_view_that_asks_for_a_rollback_is_no_success(self):
        def view(request):
            response = make_order(request)
            transaction.set_rollback(True)
            return response

        with self.assertRaises(transaction.TransactionManagementError), self.assertLogs("django.request"):
            request(idempotent(view))

    def test_on_commit_runs_only_for_a_kept_response(self):
        done = Mock()
        view = idempotent(lambda r: transaction.on_commit(done) or HttpResponse(status=int(r.POST["status"])))
        for status in 400, 200, 200:
            request(view, {"status": status})
        done.assert_called_once()

    def test_a_late_duplicate_of_a_transition_gets_409(self):
        pk = Order.objects.create().pk
        first, second = (request(lambda request: views.bill_order(request, pk)) for _ in range(2))
        self.assertEqual((first.status_code, second.status_code), (200, 409))
        self.assertEqual(second.json()["code"], "repeated_transition")

    def test_webhook(self):
        for event in 7, "7":
            request(views.payment_webhook, {"id": event, "reference": "a"}, content_type="application/json")
        self.assertEqual(Payment.objects.count(), 1)
        with self.assertRaises(TypeError), self.assertLogs("django.request"):
            request(views.payment_webhook, {"id": None, "reference": "b"}, content_type="application/json")


@sign_in
class OutsideCallTests(TransactionTestCase):
    def test_the_views_writes_are_committed_once_before_the_call(self):
        call = outside(lambda state: elsewhere(Order.objects.count))
        view = calls_outside(call)(lambda request: {"order": Order.objects.create(pk=1).pk})
        self.assertEqual([request(view).json(), request(view).json()], [[{"order": 1}, 1]] * 2)

    def test_a_refusal_rolls_the_views_writes_back(self):
        send = Mock()
        self.assertEqual(request(calls_outside(outside(send))(make_order)).status_code, 201)
        self.assertEqual((Order.objects.count(), sql("TABLE idem.keys")), (0, []))
        send.assert_not_called()

    def test_no_call_is_made_inside_a_transaction_of_the_users(self):
        send = Mock()
        view = calls_outside(outside(send))(lambda request: {})
        for wrapped in (
            transaction.atomic(view),
            transaction.non_atomic_requests(transaction.atomic(view)),
            idempotent(view),
        ):
            with self.assertRaisesMessage(RuntimeError, "atomic block"), self.assertLogs("django.request"):
                request(wrapped)
        send.assert_not_called()

    def test_no_call_is_made_with_a_state_that_cannot_be_stored(self):
        send = Mock()
        for state in None, [], {"reference": object()}:
            with self.assertRaises(TypeError), self.assertLogs("django.request"):
                request(calls_outside(outside(send))(lambda request, state=state: state))
        self.assertEqual(request(calls_outside(outside(send))(make_order), method="get").status_code, 405)
        send.assert_not_called()

    def test_a_name_cannot_be_the_start_of_another_scope(self):
        for name in "", "top up", "request", "x" * 101:
            view = calls_outside(replace(outside(print), name=name))(lambda request: {})
            with self.assertRaises(DatabaseError), self.assertLogs("django.request"):
                request(view)

    def test_an_async_workflow_runs_its_steps_in_turn(self):
        @define_workflow(name="pay")
        async def pay(context, count):
            steps = [
                context.run_transaction("order", lambda: Order.objects.create().pk) for _ in range(count)
            ]
            return len(await asyncio.gather(*steps))

        self.assertEqual(
            [run_workflow(pay, "k", 1), run_workflow(pay, "k", 1), Order.objects.count()], [1, 1, 1]
        )
        with self.assertRaisesMessage(RuntimeError, "one step at a time"):
            run_workflow(pay, "two at once", 2)


@sign_in
class NeverCommittingTests(TestCase):
    fixtures = ["shipped"]

    def test_a_fixture_may_be_in_any_state_and_the_guards_are_back(self):
        self.assertEqual(Payment.objects.get().order.status, "shipped")
        with self.assertRaises(errors.IllegalTransition):
            Order.objects.create(status="shipped")

    def test_any_state(self):
        with any_state():
            order = Order.objects.create(status="billed")
        order.transition(status="shipped")

    def test_replay(self):
        view = idempotent(make_order)
        self.assertEqual(request(view).json(), request(view).json())

    def test_an_outside_call_and_its_recovery(self):
        async def inquire(state):
            return "found"

        call = outside(Mock(side_effect=TimeoutError), inquire=inquire, lease=timedelta(milliseconds=1))
        view = calls_outside(call)(lambda request: {"n": 1})
        with self.assertLogs("pg_idem"), self.assertLogs("django.request"):
            self.assertEqual(request(view).status_code, 504)
        sql("SELECT pg_sleep(0.01)")
        recover(call, drain=True)
        self.assertEqual(request(view).json(), [{"n": 1}, "found"])

    def test_an_inquiry_without_a_verdict_neither_frees_the_key_nor_finishes_it(self):
        inquire = Mock(side_effect=[NotSent, None, False, "found"])
        call = outside(Mock(side_effect=TimeoutError), inquire=inquire, lease=timedelta(milliseconds=1))
        view = calls_outside(call)(lambda request: {})
        with self.assertLogs("pg_idem"), self.assertLogs("django.request"):
            request(view)
            for _ in range(4):
                sql("SELECT pg_sleep(0.01)")
                recover(call, drain=True)
            self.assertEqual(request(view).json(), [{}, "found"])

    def test_a_worker_that_only_writes(self):
        def finish(message, receipt):
            Refusal.objects.create(reference=message.key)
            if message.payload == "later":
                raise Postpone(timedelta(hours=1))
            return {"half": 1 / message.payload}

        for key, payload in {"good": 2, "bad": 0, "later": "later"}.items():
            call("enqueue", "q", key, json.dumps(payload))
        handler = signal.getsignal(signal.SIGTERM)
        with self.assertLogs("pg_idem"):
            work(Queue(name="q", finish=finish), drain=True)
        self.assertIs(signal.getsignal(signal.SIGTERM), handler)
        self.assertEqual(call("result", "q", "good").result, {"half": 0.5})
        self.assertIn("ZeroDivisionError", call("result", "q", "bad").error)
        self.assertEqual(call("result", "q", "later").tries, 0)
        self.assertEqual(sql("SELECT key FROM idem.messages WHERE in_doubt"), [])
        self.assertEqual(Refusal.objects.get().reference, "good")

    def test_errors_are_exceptions(self):
        call("open_account", "shop", "alice", "EUR", min_balance=-5)
        call("open_account", "shop", "store", "EUR")
        self.assertEqual([views.pay("a", 5), views.pay("a", 5), views.pay("b", 1)], ["new", "replay", 402])

    def test_call_takes_only_names(self):
        with self.assertRaises(ValueError):
            call("reset(); SELECT now")
        with self.assertRaises(ValueError):
            call("reset", **{'a" => 1) --': 1})


class VersionTests(TransactionTestCase):
    def test_an_object_can_be_saved_again_and_again(self):
        for model in Order, Gift:
            order = model.objects.create()
            order.transition(status="billed")
            order.save(update_fields=[])
            order.note = "gift"
            order.save()
            order.save(update_fields=["note"])
            order.status = "shipped"
            order.save()
            self.assertEqual((order.version, Order.objects.get(pk=order.pk).version), (4, 4))

    def test_a_receiver_can_save_again(self):
        def receiver(instance, update_fields, **_):
            if not update_fields:
                instance.save(update_fields=["note"])

        order = Order.objects.create()
        post_save.connect(receiver, Order)
        self.addCleanup(post_save.disconnect, receiver, Order)
        order.save()
        self.assertEqual(order.version, 2)

    def test_an_outdated_object_is_refused_however_it_was_loaded_and_is_saved(self):
        loads = Order.objects.all(), Order.objects.only("note"), Order.objects.defer("version", "status")
        saves = Order.save, lambda o: o.save(update_fields=["note"]), lambda o: o.transition(status="billed")
        for rows in loads:
            for save in saves:
                pk = Order.objects.create().pk
                mine = rows.get(pk=pk)
                mine.save()
                elsewhere(lambda pk=pk: Order.objects.filter(pk=pk).update(note="theirs"))
                for _ in range(2):
                    with self.assertRaises(errors.StaleWrite):
                        save(mine)
                self.assertEqual(Order.objects.get(pk=pk).note, "theirs")

    def test_an_object_whose_save_was_rolled_back_is_stale(self):
        @contextmanager
        def raised():
            with suppress(KeyError), transaction.atomic():
                yield
                raise KeyError

        @contextmanager
        def to_a_savepoint():
            with transaction.atomic(), raised(), transaction.atomic():
                yield

        @contextmanager
        def by_the_commit():
            with transaction.atomic():
                yield
                with suppress(DataError):
                    sql("SELECT 1 / 0")

        @contextmanager
        def disconnected():
            with transaction.atomic():
                yield
                connection.close()

        for rolled_back in raised, to_a_savepoint, by_the_commit, disconnected:
            for save in Order.save, lambda order: order.transition(note="mine"):
                with self.subTest(rolled_back.__name__):
                    mine = Order.objects.create()
                    with rolled_back():
                        save(mine)
                    Order.objects.update(note="theirs")
                    with self.assertRaises(errors.StaleWrite):
                        save(mine)
                    mine.refresh_from_db()
                    self.assertEqual(mine.note, "theirs")
                    save(mine)

    def test_a_rollback_spares_earlier_saves(self):
        first, second = Order.objects.create(), Order.objects.create()
        with transaction.atomic():
            first.save()
            with transaction.atomic():
                second.save()
                transaction.set_rollback(True)
        with transaction.atomic():
            transaction.set_rollback(True)
        first.save()
        self.assertEqual(first.version, 2)

    def test_a_save_does_not_bring_a_deleted_row_back(self):
        for model in Order, Gift:
            mine = model.objects.create()
            Order.objects.all().delete()
            with self.assertRaises(errors.StaleWrite):
                mine.save()
            self.assertEqual(Order.objects.count(), 0)
            mine._state.adding = True
            mine.save()
            self.assertEqual(model.objects.count(), 1)

    def test_an_outdated_child_is_refused(self):
        mine = Gift.objects.create()
        Gift.objects.get().save(update_fields=["card"])
        with self.assertRaises(errors.StaleWrite):
            mine.save(update_fields=["card"])

    def test_an_object_without_its_version_cannot_be_saved(self):
        Payment.objects.create(reference="a", order=Order.objects.create())
        order = Payment.objects.select_related("order").only("order__note").get().order
        self.assertEqual(order.version, 0)
        with self.assertRaisesMessage(ValueError, "without its version"):
            order.save()


class SetUpTests(TransactionTestCase):
    def guards(self):
        return sorted(sql("SELECT tbl::text, kind, rules FROM idem.guards"))

    def test_each_migration_can_be_reversed_and_the_money_stays(self):
        call("open_account", "shop", "alice", "EUR")
        last = self.guards()
        self.assertEqual(len(last), 6)
        odd = Order.objects.create(status="""it's "100%", a\\b :c {é}""")
        odd.transition(status="ordered")

        call_command("migrate", "django_shop", "0002", verbosity=0)
        reverted = self.guards()
        call_command("migrate", "django_shop", "0001", verbosity=0)
        self.assertEqual(self.guards(), [])
        call_command("migrate", "django_shop", "0002", verbosity=0)
        self.assertEqual(self.guards(), reverted)
        call_command("migrate", "django_shop", "zero", verbosity=0)
        call_command("migrate", verbosity=0)
        self.assertEqual(self.guards(), last)
        self.assertEqual(sql("SELECT count(*) FROM idem.balances"), [(1,)])

    def test_a_migration_can_be_printed(self):
        script = call_command("sqlmigrate", "django_shop", "0002", stdout=io.StringIO())
        self.assertIn("""idem.add_version('"django_shop_order"', 'version', 'echo');""", script)

    def test_a_flush_forgets_keys_and_empties_ledgers(self):
        call("enqueue", "q", "k", {})
        Payment.objects.create(reference="a")
        call_command("flush", interactive=False)
        self.assertEqual((Payment.objects.count(), call("enqueue", "q", "k", {}).outcome), (0, "new"))

    def test_outside_a_test_database_the_guards_stay(self):
        # idem.testing is set on the role shop_test alone.
        with patch.dict(connection.settings_dict, USER="postgres"):
            with self.assertRaises(errors.IllegalTransition):
                elsewhere(lambda: call_command("loaddata", "shipped"))
            with self.assertRaisesMessage(RuntimeError, "only a test database"):
                elsewhere(lambda: any_state().__enter__())
