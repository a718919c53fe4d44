"""What a Django project gets without any option."""

import json
import pickle
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from django.db import connection, migrations, models, transaction
from django.db.migrations.state import ProjectState
from django.test import TestCase, TransactionTestCase, override_settings

from pg_idem import errors
from pg_idem.django import call, once, operations

from .tests import elsewhere

STATEMENTS = json.loads((Path(__file__).parents[3] / "suite/transaction_control.json").read_text())


def apply_operations(state, *steps):
    migration = migrations.Migration("test", "billing")
    migration.operations = steps
    with connection.schema_editor() as editor:
        return migration.apply(state, editor)


class ReplicaRouter:
    def db_for_read(self, model, **hints):
        return "replica"

    def db_for_write(self, model, **hints):
        return "default"


class StateMachineTests(TransactionTestCase):
    """The model is a historical one, so it has no base class of pg_idem's."""

    databases = ("default", "replica")
    machine = operations.AddStateMachine("Bill", "status", {"ordered": ["billed"], "billed": ["shipped"]})

    def setUp(self):
        fields = [
            ("id", models.AutoField(primary_key=True)),
            ("status", models.TextField(default="ordered", db_column="State")),
            ("note", models.TextField(default="")),
        ]
        self.state = apply_operations(ProjectState(), migrations.CreateModel("Bill", fields), self.machine)
        self.addCleanup(apply_operations, self.state, migrations.DeleteModel("Bill"))
        self.bills = self.state.apps.get_model("billing", "Bill").objects
        self.bills.create()

    def test_the_second_of_two_requests_cannot_bill(self):
        for rows in self.bills.all(), self.bills.only("note"), self.bills.only("status"):
            pk = self.bills.create().pk
            first, second = rows.get(pk=pk), rows.get(pk=pk)
            first.status = second.status = "billed"
            first.save()
            for options in {}, {"update_fields": ["status"]}:
                with self.assertRaises(errors.RepeatedTransition):
                    second.save(**options)
            with self.assertRaises(errors.RepeatedTransition):
                self.bills.filter(pk=pk).update(status="billed")

    def test_a_save_that_keeps_the_state_passes(self):
        deferred = self.bills.only("note").get()
        self.assertEqual(deferred.status, "ordered")
        for bill in self.bills.get(), deferred, self.bills.create():
            for status in "ordered", "billed", "billed":
                bill.status, bill.note = status, "gift"
                bill.save()
            self.assertEqual(self.bills.values_list("status", "note").get(pk=bill.pk), ("billed", "gift"))
            connection.cursor().execute(
                "DELETE FROM billing_bill; INSERT INTO billing_bill VALUES (1, 'ordered', '')"
            )

    @override_settings(DATABASE_ROUTERS=[ReplicaRouter()])
    def test_an_object_from_a_replica_can_be_saved(self):
        first, second = self.bills.get(), self.bills.get()
        self.assertEqual(first._state.db, "replica")
        for status in "ordered", "billed", "billed":
            first.status = status
            first.save()
        second.status = "billed"
        with self.assertRaises(errors.RepeatedTransition):
            second.save()

    def test_an_object_that_is_copied_to_another_database_writes_its_state(self):
        with self.assertRaises(errors.RepeatedTransition):
            self.bills.using("replica").get().save(using="default")

    def test_an_object_from_bulk_create_can_be_saved(self):
        [created] = self.bills.bulk_create([self.bills.model()])
        created.save()
        [ignored] = self.bills.bulk_create([self.bills.model(pk=1, status="billed")], ignore_conflicts=True)
        ignored.save()
        self.assertEqual(self.bills.get(pk=1).status, "billed")

    def test_a_save_does_not_restore_an_outdated_state(self):
        bill = self.bills.get()
        self.bills.update(status="billed")
        bill.save()
        bill.refresh_from_db()
        bill.save()
        self.assertEqual(bill.status, "billed")

    def test_a_state_that_was_not_committed_is_written_again(self):
        bill = self.bills.get()
        bill.status = "billed"
        bill.save(update_fields=["note"])
        bill.refresh_from_db(fields=["note"])
        with suppress(KeyError), transaction.atomic():
            bill.save()
            raise KeyError
        bill.save()
        self.assertEqual(self.bills.get().status, "billed")

    def test_an_object_with_another_pk_writes_its_state(self):
        bill = self.bills.create(status="billed")
        bill.pk = 1
        bill.save()
        self.assertEqual(self.bills.get(pk=1).status, "billed")

    def test_the_loaded_state_can_be_pickled(self):
        bill = self.bills.get()
        bill._state = pickle.loads(pickle.dumps(bill._state))
        bill.save()

    def test_a_data_migration_of_2_0_still_runs(self):
        def add_notes(apps, _editor):
            for bill in apps.get_model("billing", "Bill").objects.all():
                bill.note = "migrated"
                bill.save()

        state = apply_operations(
            self.state.clone(), operations.Remove(self.machine), migrations.RunPython(add_notes)
        )
        apply_operations(state, self.machine, migrations.RunPython(add_notes))
        self.assertEqual(self.bills.get().note, "migrated")

    def test_a_machine_that_another_process_added_fails_one_save(self):
        apply_operations(self.state.clone(), operations.Remove(self.machine))
        self.bills.get().save()
        with patch("pg_idem.django.operations.clear_cache"):
            apply_operations(self.state.clone(), self.machine)
        with self.assertRaises(errors.RepeatedTransition):
            self.bills.get().save()
        self.bills.get().save()


class TokenTests(TransactionTestCase):
    def test_a_token_is_not_in_the_text_of_its_statement(self):
        token = call("issue_token", "reset password", "user:42").issue_token
        self.assertEqual(call("check_token", "reset password", token).subject, "user:42")
        pid = connection.connection.info.backend_pid

        def get_last_query():
            with connection.cursor() as cursor:
                cursor.execute("SELECT query FROM pg_stat_activity WHERE pid = %s", [pid])
                return cursor.fetchone()[0]

        query = elsewhere(get_last_query)
        self.assertIn("check_token", query)
        self.assertNotIn(token, query)

    def test_psycopg2_is_given_no_token(self):
        with (
            patch.object(connection.Database, "__name__", "psycopg2"),
            self.assertRaisesMessage(NotImplementedError, "needs psycopg 3"),
        ):
            call("consume_token", "reset password", "secret")


class TransactionControlTests(TestCase):
    def test_a_handler_cannot_end_its_transaction(self):
        def handle():
            with connection.cursor() as cursor:
                for sql in STATEMENTS["rejected"]:
                    with self.subTest(sql), self.assertRaisesMessage(Exception, "is not allowed in a"):
                        cursor.execute(sql)
                for sql in STATEMENTS["allowed"]:
                    cursor.execute(sql)

        self.assertTrue(once("webhook", "evt_1", handle))
