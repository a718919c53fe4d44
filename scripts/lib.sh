# shellcheck shell=bash
# What the scripts share: packages, the build, a private copy of PostgreSQL
# and throwaway servers.  Sourcing this file makes the scratch directory $work,
# which goes away on exit together with every server started in it.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d "${TMPDIR:-/tmp}/idem.XXXXXX")
umask 022

# Objects and test results outlast the run, if the checkout is writable.
cache=$root/build
{ mkdir -p "$cache" 2>/dev/null && [[ -w $cache ]]; } || cache=$work/build

# The caller's settings must never lead a script to one of their own servers.
for name in $(compgen -e PG); do
	[[ $name == PG_* ]] || unset "$name"
done

# PostgreSQL refuses to run as root.
unprivileged=(env "HOME=$work")
if ((EUID == 0)); then
	chown nobody "$work"
	unprivileged+=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi

die() {
	echo "${0##*/}: $*" >&2
	exit 2
}

clean_up() {
	local pidfile
	while read -r pidfile; do
		stop_server "${pidfile%/*}" 2>/dev/null || true
	done < <(find "$work" -name postmaster.pid)
	rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

# need_packages PACKAGE...: install those that are missing.  Without dpkg, the
# user has to provide their equivalents.
need_packages() {
	local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)

	command -v dpkg-query >/dev/null || return 0
	for package; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0

	echo "Installing ${missing[*]}" >&2
	((EUID == 0)) || apt=(sudo "${apt[@]}")
	"${apt[@]}" update >&2 || true
	"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 ||
		die "could not install ${missing[*]}"
}

# Set PG_CONFIG and pg_major.  Unless the user chose a server, take the one on
# the PATH, or else the system's newest, or else install the distribution's.
need_postgres() {
	need_packages gcc libc6-dev make libssl-dev libkrb5-dev rsync perl
	PG_CONFIG=${PG_CONFIG:-$(command -v pg_config || true)}

	# Debian's /usr/bin/pg_config comes with libpq and implies no server.
	if [[ $PG_CONFIG =~ ^((/usr)?/bin/pg_config)?$ ]] && command -v dpkg-query >/dev/null; then
		compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || need_packages postgresql
		PG_CONFIG=$(printf '%s\n' /usr/lib/postgresql/*/bin/postgres | sort -V | tail -1)
		PG_CONFIG=${PG_CONFIG%/*}/pg_config
	fi
	if [[ $PG_CONFIG =~ ^/usr/lib/postgresql/([0-9]+)/ ]]; then
		need_packages "postgresql-${BASH_REMATCH[1]}" "postgresql-server-dev-${BASH_REMATCH[1]}"
	fi

	PG_CONFIG=$(command -v "$PG_CONFIG") || die "no pg_config found: set PG_CONFIG"
	PG_CONFIG=$(realpath -s "$PG_CONFIG")
	pg_major=$(major_version "$PG_CONFIG")
	((pg_major >= 14)) || die "idem needs PostgreSQL 14 or later, and $PG_CONFIG is $pg_major"
}

major_version() {
	"$1" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'
}

# copy_tree DIR: mirror the checkout, without what git ignores.  Only changed
# files get a new time, so that make can build there incrementally.
copy_tree() {
	rsync -rlc --perms --chmod=u+w,a+rX --delete --exclude=.git --exclude-from="$root/.gitignore" \
		"$root/" "$1"
}

# copy_postgres PG_CONFIG DIR: make a copy of an installation, without idem,
# for "make install DESTDIR=DIR".  PostgreSQL finds its directories relative to
# its programs' real path, so those are copied and the rest is linked.
copy_postgres() {
	local bin lib share dir
	{ read -r bin; read -r lib; read -r share; } < <("$1" --bindir --pkglibdir --sharedir)

	mkdir -p "$2$bin" "$2$lib" "$2$share/extension"
	cp -a "$bin/." "$2$bin"
	for dir in "$lib" "$share" "$share/extension"; do
		find "$dir/" -mindepth 1 -maxdepth 1 ! -name extension ! -name 'idem[.-]*' \
			-exec ln -st "$2$dir" {} +
	done

	# conda's programs do not: it writes the paths into them, with room to spare.
	if [[ -d $bin/../conda-meta ]]; then
		copy=$2 lib=$lib share=$share perl -0777 -pi -e '
			my $room = length $ENV{copy};
			s/(\Q$ENV{lib}\E|\Q$ENV{share}\E)\0{$room}(?=\0)/$ENV{copy}$1/g' "$2$bin"/{postgres,pg_config}
	fi
}

# build_idem PG_CONFIG DIR: build the checkout, and install it under DIR.
# build/ keeps the objects of each server and set of compiler options (COPT).
build_idem() {
	local build
	build=$cache/pg$(major_version "$1")-$({ "$1"; echo "${COPT-}"; } | cksum | cut -d' ' -f1)

	mkdir -p "$build"
	(
		flock 3 && copy_tree "$build" &&
			make -s -C "$build" -j"$(nproc)" PG_CONFIG="$1" DESTDIR="$2" install >&2
	) 3>"$build.lock" || die "the build failed"
}

# build_release RELEASE PG_CONFIG DIR [OPTIONS]: the same for a release, from
# git's history, with these compiler options.
build_release() {
	local build commit
	commit=$(awk -v release="$1" '$1 == release { print $2 }' "$root/src/extension/releases")
	[[ -n $commit ]] || die "src/extension/releases does not list $1"
	build=${IDEM_RELEASE_CACHE:-$cache}/$commit-pg$(major_version "$2")-$({ "$2"; echo "${4-}"; } | cksum | cut -d' ' -f1)

	mkdir -p "$build"
	(
		flock 3 && { [[ -e $build/Makefile ]] || git -C "$root" archive "$commit" | tar -x -C "$build"; } &&
			COPT=${4-} make -s -C "$build" -j"$(nproc)" PG_CONFIG="$2" DESTDIR="$3" install >&2
	) 3>"$build.lock" || die "the build of $1 failed"
}

# install_idem PG_CONFIG DIR: install the checkout into a new copy of PostgreSQL.
#
# With IDEM_BUILD_PG_CONFIG, the library is built against that server's headers.
# With IDEM_UPDATED=RELEASE, CREATE EXTENSION installs that release and updates it.
install_idem() {
	local lib extensions
	lib=$("$1" --pkglibdir)
	extensions=$("$1" --sharedir)/extension

	copy_postgres "$1" "$2"
	build_idem "$1" "$2"

	if [[ -n ${IDEM_BUILD_PG_CONFIG-} ]]; then
		build_idem "$IDEM_BUILD_PG_CONFIG" "$2.other"
		cp "$2.other$("$IDEM_BUILD_PG_CONFIG" --pkglibdir)/idem.so" "$2$lib"
	fi

	# One session loads both libraries, so the release's must not define its settings and hooks.
	if [[ -n ${IDEM_UPDATED-} ]]; then
		build_release "$IDEM_UPDATED" "$1" "$2.release" -D_PG_init=unused_init
		cp "$2.release$lib/idem.so" "$2$lib/idem-$IDEM_UPDATED.so"
		find "$2$extensions" -name 'idem--*.sql' ! -name "idem--$IDEM_UPDATED--*" -delete
		cp "$2.release$extensions/idem--$IDEM_UPDATED.sql" "$2$extensions"
		echo "module_pathname = '\$libdir/idem-$IDEM_UPDATED'" >"$2$extensions/idem--$IDEM_UPDATED.control"
	fi
}

# Put a private PostgreSQL with the checkout's idem first on the PATH.
use_idem() {
	need_postgres
	install_idem "$PG_CONFIG" "$work/pg"
	PATH=$work/pg$("$PG_CONFIG" --bindir):$PATH
}

# start_server DIR [SETTING=VALUE]...: start a new cluster that listens on a
# socket in DIR, and point libpq at it.  IDEM_WRAPPER is a command, such as
# valgrind, to run the server under.
start_server() {
	local dir=$1 setting
	shift
	export PGHOST=$dir PGPORT=${PGPORT:-5432} PGUSER=postgres PGDATABASE=postgres

	"${unprivileged[@]}" env -C "$work" initdb -D "$dir" -U postgres -E UTF8 --no-locale --no-sync \
		--auth-local=trust --auth-host=scram-sha-256 >/dev/null
	for setting in listen_addresses= "unix_socket_directories=$dir" "port=$PGPORT" "$@"; do
		echo "${setting%%=*} = '${setting#*=}'"
	done >>"$dir/postgresql.conf"

	printf '#!/bin/sh\nexec %s postgres "$@"\n' "${IDEM_WRAPPER-}" >"$dir/launch"
	chmod +x "$dir/launch"
	"${unprivileged[@]}" env -C "$work" pg_ctl start -s -D "$dir" -l "$dir/server.log" -p "$dir/launch" ||
		die "the server did not start: $(tail "$dir/server.log")"
}

stop_server() {
	"${unprivileged[@]}" env -C "$work" pg_ctl stop -s -D "$1" -m immediate
}
