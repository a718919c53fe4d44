import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Map;
import java.util.function.Supplier;

final class Shop {
    static Idem.Response createOrder(Connection db, Idem.Request request, String note) throws SQLException {
        return Idem.idempotent(db, request, () -> {
            try (var insert = Idem.prepare(db, "INSERT INTO orders (note) VALUES (?) RETURNING id", note);
                    ResultSet row = insert.executeQuery()) {
                row.next();
                return new Idem.Response(201, Map.of("Location", "/orders/" + row.getInt("id")), new byte[0]);
            }
        });
    }

    static int billOrder(Connection db, int id) throws SQLException {
        try (var update = Idem.prepare(db, "UPDATE orders SET status = 'billed' WHERE id = ?", id)) {
            return update.executeUpdate() == 1 ? 200 : 404;
        }
    }

    /** One statement, so it is right in autocommit too. */
    static int paymentWebhook(Connection db, String eventId, Long amount) throws SQLException {
        try (var insert = Idem.prepare(db,
                "INSERT INTO payments SELECT ?, ? WHERE idem.once('payment webhook', ?)", eventId, amount, eventId)) {
            insert.executeUpdate();
            return 200;
        }
    }

    /** Applies an order's events in any order of delivery. An early event throws 23I01: respond with 409. */
    static int orderWebhook(Connection db, String eventId, int id, long sequence, String state,
            Supplier<String> fetchState) throws SQLException {
        boolean autoCommit = db.getAutoCommit();
        db.setAutoCommit(false);
        try (var accept = Idem.prepare(db, "SELECT idem.accept_event('shop', ?, ?::text, ?)", eventId, id, sequence);
                ResultSet row = accept.executeQuery()) {
            row.next();
            boolean isTied = row.getString(1).equals("tied");
            if (isTied || row.getString(1).equals("new")) {
                saveState(db, id, isTied ? fetchState.get() : state, isTied);
            }
            db.commit();
            return 200;
        } finally {
            db.rollback(); // Unless it was committed, this also undoes accept_event.
            db.setAutoCommit(autoCommit);
        }
    }

    private static void saveState(Connection db, int id, String state, boolean catchUp) throws SQLException {
        try (var plan = Idem.prepare(db, """
                        SELECT unnest(idem.plan_transitions('orders', 'status',
                            (SELECT status FROM orders WHERE id = ? FOR UPDATE), ?, ?))""", id, state, catchUp);
                ResultSet steps = plan.executeQuery()) {
            while (steps.next()) {
                String step = steps.getString(1);
                try (var save = Idem.prepare(db, """
                        WITH updated AS (UPDATE orders SET status = ? WHERE id = ? RETURNING id)
                        INSERT INTO orders (status, id) SELECT ?, ? WHERE NOT EXISTS (TABLE updated)""",
                        step, id, step, id)) {
                    save.executeUpdate();
                }
            }
        }
    }
}
