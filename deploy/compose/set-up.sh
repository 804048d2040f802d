#!/bin/sh
# Prepares Temporal for Stagger. Both steps run at every start, and leave alone what is already there.
set -eu

# migrate DATABASE SCHEMA
migrate() {
	temporal-sql-tool --database "$1" create-database
	temporal-sql-tool --database "$1" setup-schema --version 0.0
	temporal-sql-tool --database "$1" update-schema --schema-name "postgresql/v12/$2"
}

# The server opens its port before it can answer, and learns of a new namespace only after a while.
patiently() {
	tries=0
	until "$@"; do
		tries=$((tries + 1))
		[ "$tries" -lt 120 ] || return 1
		sleep 1
	done
}

# Retention is how long a closed rollout can be read and rolled back.
create_namespace() {
	temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1 ||
		temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 90d
}

case "${1:-}" in
schema)
	migrate temporal temporal
	migrate temporal_visibility visibility
	;;
namespace)
	patiently create_namespace
	patiently temporal operator search-attribute create --name StaggerState --type Keyword
	;;
*)
	echo "usage: set-up.sh schema|namespace" >&2
	exit 2
	;;
esac
