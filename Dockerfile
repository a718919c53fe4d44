# PostgreSQL with idem installed:  docker build --build-arg PG_MAJOR=17 -t idem .
# A CloudNativePG extension image:  docker build --target extension -t idem-extension .
ARG PG_MAJOR=18

FROM postgres:$PG_MAJOR AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
    gcc libc6-dev libkrb5-dev libssl-dev make "postgresql-server-dev-$PG_MAJOR"
WORKDIR /idem
COPY . .
ENV PG_CONFIG=/usr/lib/postgresql/$PG_MAJOR/bin/pg_config
RUN make -j"$(nproc)" DESTDIR=/staged install && make DESTDIR=/extension install-image

FROM scratch AS extension
COPY --from=build /extension/ /

FROM postgres:$PG_MAJOR
COPY --from=build /staged/ /
