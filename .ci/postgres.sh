# Source this from bash. It starts a throw-away PostgreSQL on loopback, installing one if need be, exports
# CLEF_TEST_POSTGRES_URL, and stops the server when the shell exits. An EXIT trap set earlier still runs.

# Prints the folder that holds the server's programs.
_postgres_find() {
    local initdb
    for initdb in $(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -rV) "$(command -v initdb)"; do
        if [ -x "$initdb" ]; then
            dirname "$(readlink -f "$initdb")"
            return
        fi
    done
    return 1
}

_postgres_install() {
    if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null &&
        apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq postgresql; then
        _postgres_bin=$(_postgres_find) && return
    fi
    micromamba create -y -q -p "$_postgres_dir/conda" -c conda-forge postgresql || return
    _postgres_bin=$_postgres_dir/conda/bin
}

# PostgreSQL refuses to run as root.
_postgres_run() {
    local as_user=()
    if [ "$(id -u)" = 0 ]; then as_user=(runuser -u nobody --); fi
    (cd "$_postgres_dir" && "${as_user[@]}" "$_postgres_bin/$1" "${@:2}")
}

_postgres_stop() {
    if [ -f "$_postgres_dir/data/postmaster.pid" ]; then
        _postgres_run pg_ctl -D data -s -m immediate stop || true
    fi
    rm -rf "$_postgres_dir"
}

_postgres_start() {
    local earlier password port
    _postgres_dir=$(mktemp -d /tmp/clef-postgres.XXXXXX) || return
    eval "earlier=($(trap -p EXIT))"
    # In a subshell, so that the earlier trap still sees the script's exit status.
    trap "(status=\$?; _postgres_stop; exit \$status) && :; ${earlier[2]:-}" EXIT

    _postgres_bin=$(_postgres_find) || _postgres_install >&2 || return
    password=$(python3 -c 'import secrets; print(secrets.token_hex(16))') || return
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])') || return
    echo "$password" >"$_postgres_dir/password"
    if [ "$(id -u)" = 0 ]; then chown nobody "$_postgres_dir" "$_postgres_dir/password"; fi

    _postgres_run initdb -D data -U clef --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync \
        >/dev/null || return
    if ! _postgres_run pg_ctl -D data -s -w -l log -o "-h 127.0.0.1 -p $port -k ''" start; then
        cat "$_postgres_dir/log" >&2
        return 1
    fi
    export CLEF_TEST_POSTGRES_URL="postgresql://clef:$password@127.0.0.1:$port/postgres"
}

_postgres_start
