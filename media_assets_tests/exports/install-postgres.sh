#!/usr/bin/env bash
# PostgreSQL and pgvector from Debian's packages, as root. Debian 12 has no pgvector, so Debian 13's source is built.
set -euo pipefail
ls /usr/share/postgresql/*/extension/vector.control >/dev/null 2>&1 && exit

install() { apt-get install -y -qq --no-install-recommends "$@" >/dev/null; }
apt-get update -qq
ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || install postgresql
version=$(ls /usr/lib/postgresql | sort -n | tail -1)
install "postgresql-$version-pgvector" 2>/dev/null && exit

install "postgresql-server-dev-$version" dpkg-dev gcc make
cd "$(mktemp -d)"
trap 'rm -r "$PWD"' EXIT
mkdir lists
mirror=$(apt-get indextargets --format '$(REPO_URI)' | grep -v security | grep -m1 '/debian/$')
echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
apart=(-qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$PWD/lists"
  -o "Dir::Cache=$PWD" -o APT::Sandbox::User=root)
apt-get "${apart[@]}" update
apt-get "${apart[@]}" source pgvector
make --silent --directory pgvector-*/ install with_llvm=no OPTFLAGS= "PG_CONFIG=/usr/lib/postgresql/$version/bin/pg_config"
