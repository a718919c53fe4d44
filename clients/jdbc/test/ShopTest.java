import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.junit.After;
import org.junit.Before;
import org.junit.BeforeClass;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;

public class ShopTest {
    private static final String BLOCKING =
            "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
    private static final Idem.Request TEA = request("ann", "k", "tea");

    private Connection a;
    private Connection b;
    private Connection autocommit;

    private interface Call {
        int on(Connection db) throws SQLException;
    }

    @BeforeClass
    public static void migrate() throws Exception {
        TestDatabase.main();
    }

    @Before
    public void connect() throws SQLException {
        TestDatabase.clean();
        a = TestDatabase.connect();
        b = TestDatabase.connect();
        autocommit = TestDatabase.connect();
        a.setAutoCommit(false);
        b.setAutoCommit(false);
    }

    @After
    public void close() throws SQLException {
        for (Connection db : List.of(a, b, autocommit)) {
            db.close();
        }
    }

    private static String value(Connection db, String sql, Object... values) throws SQLException {
        try (var statement = Idem.prepare(db, sql, values); ResultSet row = statement.executeQuery()) {
            row.next();
            return row.getString(1);
        }
    }

    private void assertSqlState(String sqlState, int httpStatus, ThrowingRunnable call) throws SQLException {
        SQLException error = assertThrows(SQLException.class, call);
        assertEquals(error.getMessage(), sqlState, error.getSQLState());
        assertEquals(httpStatus, Idem.httpStatus(autocommit, error));
    }

    /** Keeps the call uncommitted until its twin, on another connection, waits for it. */
    private int race(Call call) throws Throwable {
        call.on(a);
        var twin = new FutureTask<>(() -> call.on(autocommit));
        new Thread(twin).start();
        while (value(a, BLOCKING).equals("0")) {
            assertFalse(twin.isDone());
            Thread.sleep(10);
        }
        a.commit();
        try {
            return twin.get();
        } catch (ExecutionException error) {
            throw error.getCause();
        }
    }

    private static Idem.Request request(String caller, String key, String body) {
        return new Idem.Request(caller, "POST", "/orders", key, body.getBytes(UTF_8), null);
    }

    @Test
    public void duplicateRequestIsReplayed() throws SQLException {
        assertEquals(Map.of("Location", "/orders/1"), Shop.createOrder(autocommit, TEA, "tea").headers());
        assertTrue(autocommit.getAutoCommit());
        var replay = Shop.createOrder(b, TEA, "tea");
        assertEquals(201, replay.status());
        assertEquals(Map.of("Location", "/orders/1", "Idempotent-Replayed", "true"), replay.headers());
        assertEquals(422, Shop.createOrder(b, request("ann", "k", "coffee"), "coffee").status());
        assertEquals(400, Shop.createOrder(b, request("ann", null, "tea"), "tea").status());
        assertSqlState("22004", 500, () -> Shop.createOrder(b, request(null, "k", "tea"), "tea"));
        assertEquals("1", value(b, "SELECT count(*) FROM orders"));
    }

    @Test
    public void duplicateInFlightIsAConflictAndBytesAreReplayed() throws SQLException {
        byte[] body = {0, -1, 10};
        Idem.idempotent(a, TEA, () -> {
            var conflict = Shop.createOrder(b, TEA, "tea");
            assertEquals(List.of(409, "1"), List.of(conflict.status(), conflict.headers().get("Retry-After")));
            return new Idem.Response(402, Map.of(), body);
        });
        assertArrayEquals(body, Shop.createOrder(b, TEA, "tea").body());
    }

    @Test
    public void failureUndoesItsWritesAndFreesItsKey() throws SQLException {
        String insert = "INSERT INTO orders DEFAULT VALUES RETURNING id";
        Idem.idempotent(a, TEA, () -> new Idem.Response(500, Map.of(), value(a, insert).getBytes(UTF_8)));
        assertThrows(IllegalStateException.class, () -> Idem.idempotent(a, TEA, () -> {
            throw new IllegalStateException(value(a, insert));
        }));
        assertSqlState("25P02", 500, () -> Idem.idempotent(a, TEA, () -> {
            assertThrows(SQLException.class, () -> value(a, insert + " / 0"));
            return new Idem.Response(201, Map.of(), null);
        }));
        assertEquals("0", value(a, "SELECT count(*) FROM orders"));
        assertEquals(201, Shop.createOrder(b, TEA, "tea").status());
    }

    @Test
    public void doubleSaveIsRejectedOverlappingOrNot() throws SQLException {
        value(autocommit, "INSERT INTO orders DEFAULT VALUES RETURNING id");
        assertSqlState("23I03", 409, () -> race(db -> Shop.billOrder(db, 1)));
        assertSqlState("23I02", 409, () -> Shop.billOrder(b, 1));
    }

    @Test
    public void ordinaryEditAndSecondSaveGoThrough() throws SQLException {
        value(autocommit, "INSERT INTO orders DEFAULT VALUES RETURNING id");
        Shop.billOrder(autocommit, 1);
        try (var select = b.createStatement(ResultSet.TYPE_FORWARD_ONLY, ResultSet.CONCUR_UPDATABLE);
                ResultSet order = select.executeQuery("SELECT id, status, note FROM orders")) {
            order.next();
            order.updateString("note", "gift");
            order.updateRow();
            order.updateString("status", "shipped");
            order.updateRow();
        }
        b.commit();
        assertEquals("(1,shipped,gift)", value(a, "SELECT orders FROM orders"));
    }

    @Test
    public void duplicateWebhookSucceedsAndFailedOneIsHandledWhenRedelivered() throws Throwable {
        assertSqlState("23502", 500, () -> Shop.paymentWebhook(autocommit, "evt", null));
        assertEquals(200, race(db -> Shop.paymentWebhook(db, "evt", 5L)));
        assertEquals("5", value(b, "SELECT sum(amount) FROM payments"));
    }

    @Test
    public void orderEventsAreAppliedInAnyOrderOfDelivery() throws SQLException {
        var states = List.of("ordered", "billed", "shipped");
        int id = 0;
        for (String order : List.of("012", "021", "102", "120", "201", "210")) {
            for (long sequenceStep : List.of(1L, 0L)) {
                var pending = new ArrayDeque<>((order + order).chars().map(digit -> digit - '0').boxed().toList());
                id++;
                for (int attempt = 0; attempt < 50 && !pending.isEmpty(); attempt++) {
                    int index = pending.remove();
                    try {
                        Shop.orderWebhook(autocommit, id + " " + index, id, index * sequenceStep, states.get(index),
                                () -> "shipped");
                    } catch (SQLException error) {
                        assertEquals("23I01", error.getSQLState());
                        pending.add(index);
                    }
                }
                assertTrue(pending.isEmpty());
                assertEquals("shipped", value(autocommit, "SELECT status FROM orders WHERE id = ?", id));
            }
        }
    }

    @Test
    public void insufficientFundsIsRecognised() throws SQLException {
        value(a, "SELECT idem.open_account('b', 'ann', 'EUR'), idem.open_account('b', 'shop', 'EUR')");
        assertSqlState("23I10", 402, () -> value(a, "SELECT * FROM idem.transfer('b', 'k', 'ann', 'shop', ?)", 5L));
    }

    /** The driver prepares a statement on the server from its fifth use. */
    @Test
    public void autocommitMistakesAreCaught() throws SQLException {
        for (int use = 1; use <= 7; use++) {
            assertSqlState("23I12", 500, () -> value(autocommit, "SELECT * FROM idem.claim('s', ?, '')", "k"));
            assertSqlState("25000", 500, () -> value(autocommit, "SELECT idem.once('s', ?)", "k"));
            assertSqlState("25000", 500, () -> value(autocommit, "SELECT idem.lock(?)", "name"));
        }
        assertEquals("t", value(a, "SELECT idem.once('s', 'k')"));
        assertEquals("0", value(a, "SELECT count(*) FROM orders"));
    }

    @Test
    public void severalStatementsInOneCallAreOneTransaction() throws SQLException {
        try (var both = Idem.prepare(autocommit, "SELECT idem.lock(?); INSERT INTO orders DEFAULT VALUES", "name")) {
            both.execute();
        }
        assertEquals("1", value(a, "SELECT count(*) FROM orders"));
    }

    @Test
    public void intervalAndJsonbNeedCasts() throws SQLException {
        String claim = "SELECT outcome FROM idem.claim('s', 'k', 'r', lease => ?%s, state => ?%s)";
        var lease = java.time.Duration.ofSeconds(30).toString();
        assertSqlState("42883", 500, () -> value(autocommit, claim.formatted("", "::jsonb"), lease, "{}"));
        assertSqlState("42883", 500, () -> value(autocommit, claim.formatted("::interval", ""), lease, "{}"));
        assertEquals("new", value(autocommit, claim.formatted("::interval", "::jsonb"), lease, "{}"));
    }

    @Test
    public void integerAndUuidKeysNeedACast() throws SQLException {
        for (Object key : List.of(7L, UUID.randomUUID())) {
            assertSqlState("42883", 500, () -> value(autocommit, "SELECT idem.once('s', ?)", key));
            assertEquals("t", value(a, "SELECT idem.once('s', ?::text)", key));
            assertEquals("f", value(a, "SELECT idem.once('s', ?)", key.toString()));
        }
    }
}
