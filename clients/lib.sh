# shellcheck shell=bash
# What clients/run, the drivers and bench/clients share.

# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib.sh"

# No tool may write into the checkout, or call home.
export PYTHONDONTWRITEBYTECODE=1 RUFF_NO_CACHE=true CHECKPOINT_DISABLE=1 npm_config_update_notifier=false

# need_conda FILE: install the packages that it lists, and print where they are.
need_conda() {
	local dir
	dir=$cache/clients/python-$(cksum <"$1" | cut -d' ' -f1)

	if [[ ! -e $dir/installed ]]; then
		rm -rf "$dir"
		micromamba create -q -y -p "$dir" --override-channels -c conda-forge -f "$1" >&2 || die "could not install $1"
		touch "$dir/installed"
	fi
	echo "$dir"
}

# run_python SETTING=VALUE PROGRAM [ARG]...: run a Python program that uses
# suite/harness.py, beside a throwaway server with that setting.
run_python() {
	local setting=$1 python
	shift

	python=$(need_conda "$root/clients/conda.txt")

	# A repository of the files as they are now, committed or not.
	need_packages git rsync
	copy_tree "$work/idem"
	git -C "$work/idem" init -q -b main
	git -C "$work/idem" add -A
	git -C "$work/idem" -c user.name=test -c user.email=test@example.com commit -qm 'The files under test'

	"$root/scripts/server" -t -c "$setting" -c max_connections=200 \
		env PYTHON_BIN="$python/bin" SCRATCH="$work" CACHE="$cache/clients" GIT_URL="file://$work/idem" \
		PYTHONPATH="$root/clients/suite" "$python/bin/python" "$@"
}
