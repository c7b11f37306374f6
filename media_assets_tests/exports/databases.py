"""LanceDB and a PostgreSQL server of our own, behind one interface."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import media_assets as ma
from media_assets_tests.support import free_port, wait_until

PASSWORD = "p@ss/w0rd"
_USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root


def postgres_programs():
    """The folder of a PostgreSQL that has pgvector."""
    for initdb in filter(None, [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]):
        folder = Path(initdb).resolve().parent
        shared = subprocess.run([folder / "pg_config", "--sharedir"], capture_output=True, text=True).stdout.strip()
        if Path(shared, "extension/vector.control").exists():
            return folder
    return None


@contextmanager
def postgres_server(programs):
    """Gives its URL, without a database."""
    port = str(free_port())
    with tempfile.TemporaryDirectory() as folder:  # not under pytest's own, which another user cannot enter
        Path(folder, "password").write_text(PASSWORD)
        if _USER:
            shutil.chown(folder, _USER)
        how = {"cwd": folder, "user": _USER, "stdout": subprocess.DEVNULL}
        owner = ["-U", "tester", "--pwfile=password", "--auth=password"]
        subprocess.run([programs / "initdb", "-D", "data", "-E", "UTF8", "-N", *owner], check=True, **how)
        serve = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        with subprocess.Popen(serve, stderr=subprocess.DEVNULL, **how) as server:
            try:
                ready = [programs / "pg_isready", "-h", "127.0.0.1", "-p", port, "-U", "tester"]
                wait_until(lambda: subprocess.run(ready, **how).returncode == 0)
                yield f"postgresql://tester:p%40ss%2Fw0rd@127.0.0.1:{port}"
            finally:
                server.send_signal(signal.SIGQUIT)


class Postgres:
    def __init__(self, url):
        self.url = url

    def export(self, name="index", source="t", **options):
        return ma.postgres_export(name, source, self.url, **options)

    def connect(self):
        import psycopg

        return psycopg.connect(self.url, autocommit=True)

    def sql(self, statement):
        with self.connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def rows(self, table="index"):
        with self.connect() as connection:
            cursor = connection.execute(f'SELECT * FROM "{table}"')
            names, vectors = [each.name for each in cursor.description], {"vector"}
            return [
                {
                    name: json.loads(v) if type(v) is str and name in vectors else v
                    for name, v in zip(names, row, strict=True)
                }
                for row in cursor
            ]

    def row_ids(self):
        """A row that is written again gets another."""
        return set(self.sql("SELECT xmin::text, ctid::text FROM index"))

    def indexes(self):
        found = " ".join(text for (text,) in self.sql("SELECT indexdef FROM pg_indexes WHERE tablename = 'index'"))
        return {kind for kind, method in (("vector", "hnsw"), ("text", "gin")) if f"USING {method}" in found}

    def nearest(self, vector):
        return self.sql(f"SELECT id FROM index ORDER BY vector <=> '{vector}' LIMIT 1")[0][0]

    def having(self, word):
        query = f"SELECT id FROM index WHERE to_tsvector('english', text) @@ plainto_tsquery('english', '{word}')"
        return [found for (found,) in self.sql(query)]

    def create(self):
        self.sql("CREATE TABLE index AS SELECT 7 AS id")

    def drop(self):
        self.sql("DROP TABLE index")


class Lance:
    def __init__(self, folder, storage_options=None):
        self.folder, self.options = folder, {"storage_options": storage_options}

    def export(self, name="index", source="t", **options):
        return ma.lancedb_export(name, source, self.folder, **options, **self.options)

    def connect(self):
        import lancedb

        return lancedb.connect(self.folder, **self.options)

    def table(self, name="index"):
        return self.connect().open_table(name)

    def rows(self, table="index"):
        return self.table(table).to_arrow().to_pylist()

    def row_ids(self):
        return set(self.table().search().select([]).with_row_id(True).limit(None).to_arrow()["_rowid"].to_pylist())

    def indexes(self):
        return {"text" if each.index_type == "FTS" else "vector" for each in self.table().list_indices()}

    def nearest(self, vector):
        return self.table().search(vector).distance_type("cosine").limit(1).to_list()[0]["id"]

    def having(self, word):
        return [row["id"] for row in self.table().search(word, query_type="fts").limit(99).to_list()]

    def create(self):
        self.connect().create_table("index", [{"id": 7}])

    def drop(self):
        self.connect().drop_table("index")
