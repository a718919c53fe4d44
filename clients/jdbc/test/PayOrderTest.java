import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import org.junit.After;
import org.junit.Before;
import org.junit.Test;

public class PayOrderTest implements PayOrder.Provider {
    private final List<String> charges = new ArrayList<>();
    private String outcome;
    private Connection db;

    @Override
    public String charge(String reference) throws IOException {
        charges.add(reference);
        if (outcome == null) {
            throw new IOException("timeout");
        }
        return outcome;
    }

    @Override
    public String findCharge(String reference) {
        return charges.contains(reference) ? "done" : "not_sent";
    }

    @Before
    public void connect() throws SQLException {
        TestDatabase.clean();
        db = TestDatabase.connect();
    }

    @After
    public void close() throws SQLException {
        db.close();
    }

    private String selectValue(String sql) throws SQLException {
        try (var query = Idem.prepare(db, sql); ResultSet row = query.executeQuery()) {
            row.next();
            return row.getString(1);
        }
    }

    @Test
    public void aDeclineCancelsTheOrderOnce() throws SQLException {
        outcome = "declined";
        assertEquals(402, PayOrder.start(db, this, "k", 7));
        assertEquals(402, PayOrder.start(db, this, "k", 7));
        assertEquals(422, PayOrder.start(db, this, "k", 8));
        assertEquals("cancelled 1", selectValue("SELECT status FROM orders") + " " + charges.size());
    }

    @Test
    public void aChargeInDoubtIsFoundAndNotRepeated() throws SQLException {
        assertEquals(504, PayOrder.start(db, this, "k", 7));
        assertEquals(409, PayOrder.start(db, this, "k", 7));
        assertFalse(PayOrder.recoverOne(db, this));
        selectValue("SELECT idem.checkpoint(scope, key, attempt, NULL, lease => '1 us') FROM idem.workflow_runs");
        assertTrue(PayOrder.recoverOne(db, this));
        assertEquals(200, PayOrder.start(db, this, "k", 7));
        assertEquals("billed 1", selectValue("SELECT status FROM orders") + " " + charges.size());
    }
}
