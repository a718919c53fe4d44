import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;

final class TestDatabase {
    static Connection connect() throws SQLException {
        var env = System.getenv();
        String url = "jdbc:postgresql://%s:%s/%s".formatted(env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE"));
        return DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"));
    }

    /** Once: runs the migration. */
    public static void main(String... args) throws IOException, SQLException {
        execute(Files.readString(Path.of("migration.sql")));
    }

    /** Before each test that commits. */
    static void clean() throws SQLException {
        execute("TRUNCATE orders, payments RESTART IDENTITY; SELECT idem.reset()");
    }

    private static void execute(String sql) throws SQLException {
        try (Connection db = connect(); var statement = db.createStatement()) {
            statement.execute(sql);
        }
    }
}
