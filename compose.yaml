# PostgreSQL with idem, for development and CI:  docker compose up --wait
#
# The database "postgres" has idem, and the role shop_test can copy idem_template for its tests.
# Every password is POSTGRES_PASSWORD.
services:
  postgres:
    build: .
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-postgres}
    ports:
      - 127.0.0.1:${PGPORT:-5432}:5432
    volumes:
      - ./scripts/init-database:/docker-entrypoint-initdb.d/idem.sh:ro
      - ./clients/suite/test_database.sql:/docker-entrypoint-initdb.d/clients/test_database.sql:ro
    # The server that runs the initialization does not listen on TCP.
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 1s
      retries: 60
