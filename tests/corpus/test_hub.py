"""The Hub's client against a server on loopback, in its own process: it reads its settings on import."""

import hashlib
import io
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

COMMIT = "c" * 40
NEWS_CARD = b"""---
dataset_info:
  features:
  - {name: text, dtype: string}
  - name: label
    dtype: {class_label: {names: {'0': Sea, '1': Land}}}
configs:
- config_name: default
  data_files:
  - {split: train, path: data/train-*}
  - {split: validation, path: data/held-*}
  - {split: unsupervised, path: data/extra-*}
---
"""
CONFIGS_CARD = b"""---
configs:
- {config_name: en, data_files: [{split: test, path: en.csv}]}
- {config_name: de, data_files: [{split: test, path: de.csv}]}
---
"""
GLOBS_CARD = b"""---
configs:
- config_name: default
  data_files: [{split: train, path: "data/**/*.txt"}, {split: test, path: "data/*.txt"}]
---
"""
CLIENT = """
import json, sys
import datasets
from vaeprobe.corpus import read_corpus
from vaeprobe.utils.errors import InputError

datasets.config.USE_PARQUET_EXPORT = False  # it would ask another host

def outcome(source):
    try:
        corpus = read_corpus(source)
        return {name: [document[:2] for document in corpus[name].documents] for name in corpus.files}
    except InputError as error:
        return str(error)

print(json.dumps({source: outcome(source) for source in sys.argv[1:]}))
"""


def parquet(text, label):
    file = io.BytesIO()
    pq.write_table(pa.table({"text": [text], "label": [label]}), file)
    return file.getvalue()


REPOSITORIES = {
    "demo/news": {
        "README.md": NEWS_CARD,
        "data/train-00000-of-00002.parquet": parquet("a ship", 0),
        "data/train-00001-of-00002.parquet": parquet("a tram", 1),
        "data/held-00000-of-00001.parquet": parquet("a raft", 0),
        "data/extra-00000-of-00001.parquet": parquet("unused", 0),
    },
    "demo/two": {
        "README.md": CONFIGS_CARD,
        "en.csv": b"text,label\na boat,0\n",
        "de.csv": b"text,label\nein Boot,0\n",
    },
    "demo/globs": {
        "README.md": GLOBS_CARD,
        "data/a.txt": b"a barge",
        "data/more/b.txt": b"a ferry",
        "data/.ipynb_checkpoints/a.txt": b"a copy",
    },
    "demo/bare": {"test.jsonl": b'{"text": "a punt", "label": 3}\n'},
    "demo/lines": {"test.txt": b'0\tnull\n1\t" ahoy , he said\n'},
    "demo/script": {"script.py": b"raise SystemExit"},
    "demo/broken": {"README.md": b"---\nconfigs: 7\n---\n", "test.txt": b"a b"},
}
REPOSITORIES["demo/part"] = {
    name: file for name, file in REPOSITORIES["demo/news"].items() if "-00001-of-00002" not in name
}
NEWS = {"train": [["a ship", "Sea"], ["a tram", "Land"]], "valid": [["a raft", "Sea"]]}


def entries(files, folder, recursive):
    """As the Hub lists a folder."""
    paths = {str(path) for file in map(PurePosixPath, files) for path in (file, *file.parents[:-1])}
    inside = (path for path in sorted(paths) if PurePosixPath(folder) in PurePosixPath(path).parents)
    return [
        {"path": path, "type": "file" if path in files else "directory", "size": 1, "oid": COMMIT}
        for path in inside
        if recursive or PurePosixPath(path).parent == PurePosixPath(folder)
    ]


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        url, body, fault = urlsplit(self.path), None, "RepoNotFound"
        name, action, rest = re.search(r"datasets/(\w+/\w+)/?([\w-]*)/?\w*/?(.*)", unquote(url.path)).groups()
        if files := REPOSITORIES.get(name):
            fault = "EntryNotFound"
            if action == "resolve":
                body = files.get(rest)
            elif action == "tree":
                found = entries(files, rest, "recursive=true" in url.query.lower())
                body = json.dumps(found).encode() if found else None
            elif action == "paths-info":
                asked = unquote(self.rfile.read(int(self.headers["Content-Length"])).decode())
                found = [each for each in entries(files, "", True) if f"={each['path']}&" in f"{asked}&"]
                body = json.dumps(found).encode()
            else:
                body = json.dumps({"id": name, "sha": COMMIT}).encode()
        self.send_response(404 if body is None else 200)
        if body is None:
            self.send_header("X-Error-Code", fault)
        body = body or b""
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    inherited = {
        k: v
        for k, v in os.environ.items()
        if not k.startswith(("HF_", "HUGGING")) and "proxy" not in k.lower()
    }
    settings = {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(tmp_path_factory.mktemp("hub")),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",  # they are counted on another host
    }

    def run(*sources, **extra):
        command = [sys.executable, "-c", CLIENT, *sources]
        done = subprocess.run(
            command, env=inherited | settings | extra, capture_output=True, text=True, timeout=120
        )
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    yield run
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def fetched(client):
    return client(
        *(f"hf:{name}" for name in REPOSITORIES),
        "hf:demo/two:de",
        "hf:demo/two:fr",
        "hf:demo/gone",
        "hf:news",
    )


def test_shards_configs_and_class_names(fetched):
    assert fetched["hf:demo/news"] == NEWS
    assert fetched["hf:demo/two:de"] == {"test": [["ein Boot", "0"]]}
    assert fetched["hf:demo/bare"] == {"test": [["a punt", "3"]]}
    assert fetched["hf:demo/lines"] == {"test": [["null", "0"], ['" ahoy , he said', "1"]]}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("hf:demo/two", "configs: ['en', 'de']"),
        ("hf:demo/two:fr", "Available: ['en', 'de']"),
        ("hf:demo/gone", "doesn't exist"),
        ("hf:demo/script", "scripts are no longer supported"),
        ("hf:demo/part", "1 of the 2 shards"),
        ("hf:demo/broken", "Expected configs to be a list"),
        ("hf:news", "hf:owner/name"),
    ],
)
def test_messages(fetched, source, message):
    assert message in fetched[source]


def test_offline_the_cache_serves(client, fetched):
    offline = client("hf:demo/news", "hf:demo/other", HF_HUB_OFFLINE="1")
    assert offline["hf:demo/news"] == NEWS
    assert "Cannot fetch" in offline["hf:demo/other"]


def test_a_cards_patterns_are_globs(client):
    barge, ferry = ["a barge", None], ["a ferry", None]
    assert client("hf:demo/globs")["hf:demo/globs"] == {"train": [barge, ferry], "test": [barge]}
