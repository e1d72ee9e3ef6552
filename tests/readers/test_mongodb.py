import os
import signal
import subprocess
import sys
import threading
from datetime import datetime
from functools import partialmethod
from pathlib import Path
from uuid import UUID

import bson
import dns.resolver
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bson import Binary, Decimal128, MaxKey, MinKey, ObjectId, Timestamp
from bson.raw_bson import RawBSONDocument
from pymongo import MongoClient, WriteConcern

from tests.corpus.helpers import RECORDS, format_jsonl, read_cached_corpus, read_records, read_vocab_tsv, write_file
from tests.readers.helpers import read_batches
from tests.readers.mongod import PROGRAM, Mongod, find_free_port
from w2vcli.readers import mongodb, mongodb_cursor
from w2vcli.readers.metadata import MetadataRequest

# In the order in which MongoDB sorts them.
IDS = [MinKey(), None, *range(120), 120.5, Decimal128("121"), "", "$text", "a", {"a": 1}, {"b": 1}, b"x"]
IDS += [Binary.from_uuid(UUID(int=1)), ObjectId(b"0" * 12), False, datetime(2020, 1, 1), Timestamp(1, 1), MaxKey()]


def start_server(tmp_path_factory, *flags):
    if not PROGRAM:
        refuse = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        refuse("mongod is not on PATH or in .mongodb/bin")
    return Mongod(tmp_path_factory.mktemp("mongod"), *flags)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with start_server(tmp_path_factory, "--setParameter", "enableTestCommands=1") as server:
        database = server.client.get_database("news", write_concern=WriteConcern(j=True))
        database.mixed.insert_many([{"_id": id, "words": ["doc", str(n)], "n": n} for n, id in enumerate(IDS)][::-1])
        database.create_collection("view", viewOn="mixed", pipeline=[{"$project": {"words": 1}}])
        database.articles.insert_many(
            {"title": "t", "words": record, "body": {"raw": " ".join(record)}} for record in RECORDS
        )
        server.uri = f"mongodb://{server.address}/news"
        yield server


def read_numbers(batches):
    return [int(line.split()[1]) for batch in batches for line in batch.lines.splitlines()]


def test_every_source_gives_the_same_model(w2v, server):
    records = [[f"w{(row * column) % 23}" for column in range(1 + row % 9)] for row in range(300)]
    server.client.news.same.insert_many({"words": record} for record in records)
    write_file("a.txt", "\n".join(map(" ".join, records)))
    write_file("a.jsonl", format_jsonl({"words": record} for record in records))
    pq.write_table(pa.table({"words": records}), "a.parquet")
    models = []
    for number, source in enumerate(["a.txt", "a.jsonl", "a.parquet", f"{server.uri} --collection same"]):
        w2v(f"vocab {source} -m {number}")
        w2v(f"train -m {number} --threads 1 --dim 8 --epochs 2")
        models.append([Path(str(number), name).read_bytes() for name in ("vocab.tsv", "model.weights.h5")])
        w2v("cache --clear")
    assert models[1:] == models[:1] * 3


def test_field_filter_and_limit(server):
    assert read_records(server.uri, collection="articles", field="body.raw") == RECORDS
    chosen = read_records(server.uri, collection="mixed", filter='{"n": {"$gte": 130}}', limit=2)
    assert chosen == [["doc", "130"], ["doc", "131"]]


def test_the_default_field_is_chosen_for_each_document(server):
    documents = [{"title": "x"}, {"words": RECORDS[0], "text": "x y"}, {"text": " ".join(RECORDS[1])}]
    server.client.news.uneven.insert_many(documents)
    assert read_records(server.uri, collection="uneven", skip_bad=True) == RECORDS


def test_only_the_field_is_fetched(server):
    server.client.news.command("profile", 2)
    read_records(server.uri, collection="articles", field="words")
    server.client.news.command("profile", 0)
    finds = server.client.news.system.profile.find({"command.find": "articles"})
    assert [find["command"]["projection"] for find in finds] == [{"words": 1}]


@pytest.mark.parametrize(("collection", "limit"), [("mixed", None), ("mixed", 125), ("view", None), ("view", 125)])
def test_a_cursor_killed_after_every_document(server, monkeypatch, collection, limit):
    """Each id in turn is the resume point."""
    find, kills = mongodb.Collection.find, []
    monkeypatch.setattr(mongodb.Collection, "find", partialmethod(find, batch_size=2))
    monkeypatch.setattr(mongodb_cursor, "_prefetch", iter)  # or the kill would race with the next fetch
    for shift in 0, 1:
        source, seen = server.client.news[collection], []
        query = {"words.1": {"$gte": str(shift)}}
        for document in mongodb_cursor.find_resumably(source, collection == "view", query, {}, limit):
            seen.append(int(document["words"][1]))
            idle = server.client.admin.aggregate(
                [{"$currentOp": {"idleCursors": True}}, {"$match": {"type": "idleCursor"}}]
            )
            if cursors := [operation["cursor"]["cursorId"] for operation in idle]:
                kills += server.client.news.command("killCursors", collection, cursors=cursors)["cursorsKilled"]
        assert seen == list(range(shift, len(IDS)))[:limit]
    assert len(kills) > 100


def test_a_server_restart(server, small_batches, monkeypatch):
    monkeypatch.setattr(mongodb, "CONNECT_TIMEOUT_SECONDS", 1)
    find = partialmethod(mongodb.Collection.find, batch_size=10)
    monkeypatch.setattr(mongodb.Collection, "find", find)
    batches = read_batches(server.uri, collection="mixed", filter={"n": {"$ne": 125}})
    seen = read_numbers([next(batches)])
    server.kill()
    restart = threading.Timer(1.5, server.start)
    restart.start()
    seen += read_numbers(batches)
    restart.join()
    assert seen == [number for number in range(len(IDS)) if number != 125]


def test_events_with_nested_fields_and_native_types(w2v, server):
    user, item = ObjectId(b"1" * 12), ObjectId(b"2" * 12)
    events = [(item, 5), ("a", 1), (7, 2), ("b", 5)]
    server.client.news.visits.insert_many(
        {"user": user, "what": {"id": id, "at": datetime(2024, 1, day)}, "other": 1} for id, day in events
    )
    line = (
        f"vocab {server.uri} --collection visits --field what.id --min-count 1 --order-by what.at --gap 1d --group-by"
    )
    w2v(line, "user")
    assert read_cached_corpus() == [["a", "7"], [str(item), "b"]]
    assert "no field 'who' (fields seen: _id, user, what.id, what.at, other)" in w2v(line, "who", status=1).stderr


def fail_next(server, command, **how):
    data = {"failCommands": [command], **how}
    server.client.admin.command("configureFailPoint", "failCommand", mode={"times": 1}, data=data)


@pytest.mark.parametrize("code", [6, 7, 89, 133, 134, 262, 9001])
def test_an_unreachable_shard(server, code):
    fail_next(server, "getMore", errorCode=code)
    assert read_numbers(read_batches(server.uri, collection="mixed")) == list(range(len(IDS)))


def test_disk_use_is_asked_for_only_when_a_sort_needs_it(server, monkeypatch):
    find, requests = mongodb.Collection.find, []

    def record_find(*arguments, **options):
        requests.append(options["allow_disk_use"])
        return find(*arguments, **options)

    monkeypatch.setattr(mongodb.Collection, "find", record_find)
    fail_next(server, "find", errorCode=292)
    assert read_records(server.uri, collection="articles") == RECORDS
    assert requests == [None, True]


def test_invalid_bson_is_named_or_skipped_once(w2v, server):
    encoded = [bson.encode({"_id": n, "text": "a XX" if n in (0, 99, 100) else f"doc {n}"}) for n in range(120)]
    server.client.news.non_utf8.insert_many(RawBSONDocument(record.replace(b"XX", b"\xff\xfe")) for record in encoded)
    line = f"vocab {server.uri} --collection non_utf8 --min-count 1"
    assert "document 1, is not valid BSON" in w2v(line, status=1).stderr
    server.client.news.non_utf8.count_documents({})  # by now the failed job's fetch is over
    fail_next(server, "getMore", errorCode=43)  # the first batch has 101 documents, so it ends with two bad ones
    assert "Skipped 3 bad" in w2v(line + " --skip-bad").stderr
    assert read_cached_corpus() == [["doc", str(n)] for n in range(120) if n not in (0, 99, 100)]


def test_ctrl_c_does_not_wait_for_the_server(tmp_path_factory):
    """On a server of its own, since a command that is blocked cannot be released."""
    data = {"failCommands": ["getMore", "killCursors", "endSessions"], "appName": "slow"}
    data |= {"blockConnection": True, "blockTimeMS": 300_000}
    with start_server(tmp_path_factory, "--setParameter", "enableTestCommands=1") as server:
        server.client.news.a.insert_many({"text": "a b"} for _ in range(200))
        server.client.admin.command("configureFailPoint", "failCommand", mode="alwaysOn", data=data)
        uri = f"mongodb://{server.address}/news?appName=slow"
        command = [sys.executable, "-m", "w2vcli", "vocab", uri, "--collection", "a"]
        with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as job:
            try:
                server.client.admin.command("waitForFailPoint", "failCommand", timesEntered=1, maxTimeMS=60_000)
                job.send_signal(signal.SIGINT)
                assert job.wait(20) == 130
            finally:
                job.kill()


def test_the_options_of_a_cosmos_uri(w2v, server):
    uri = f"{server.uri}?retrywrites=false&maxIdleTimeMS=120000&appName=@my-account@"
    assert read_records(uri, collection="articles") == RECORDS
    assert f"in {server.uri} (" in w2v("vocab --collection nothing", uri, status=1).stderr


@pytest.mark.parametrize("failure", [dns.resolver.NXDOMAIN, dns.exception.Timeout])
def test_a_failed_srv_lookup(w2v, monkeypatch, failure):
    def resolve(*_, **__):
        raise failure

    monkeypatch.setattr(dns.resolver, "resolve", resolve)
    error = w2v("vocab mongodb+srv://ann:hunter2@cluster.example.invalid/news --collection a", status=1).stderr
    assert "DNS look-up (SRV) for mongodb+srv://cluster.example.invalid/news failed" in error


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("{uri} --collection nothing", 1, "no collection 'nothing'"),
        ("{uri}x --collection articles", 1, "does not exist"),
        ("{uri}", 2, "it has articles, mixed"),
        ("mongodb://{address} --collection articles", 2, "names no database"),
        ("{uri} --collection articles --field other", 1, "fields seen: _id, title, words, body"),
        ("{uri} --collection articles --filter [1]", 2, "JSON object"),
        ("""{uri} --collection articles --filter '{{"$no": 1}}'""", 1, "refused the query"),
        ("""{uri} --collection articles --filter '{{"n": 1}}'""", 1, "Check --filter"),
    ],
)
def test_each_failure_names_its_cause(w2v, server, line, status, message):
    assert message in w2v("vocab " + line.format(uri=server.uri, address=server.address), status=status).stderr


def test_an_unreachable_server(w2v):
    error = w2v(f"vocab mongodb://ann:hunter2@127.0.0.1:{find_free_port()}/news --collection a", status=1).stderr
    assert "Cannot reach" in error
    assert "hunter2" not in error


@pytest.mark.parametrize("option", ["tls=True", "ssl=1", "tsl=true", "tlsCertificateKeyFilePasword=hunter"])
def test_a_mistyped_option_is_not_dropped(w2v, server, option):
    error = w2v("vocab --collection articles --min-count 1", f"{server.uri}?{option}", status=1).stderr
    assert "option after the ?" in error
    assert "hunter" not in error


def test_tls(w2v, tmp_path_factory):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    pem = Path("server.pem").absolute()
    pem.write_bytes(subprocess.run(make.split(), capture_output=True, check=True).stdout)
    write_file("notes.txt", "no certificate")
    flags = "--tlsCertificateKeyFile", pem, "--tlsCAFile", pem, "--tlsAllowConnectionsWithoutCertificates"
    with start_server(tmp_path_factory, "--tlsMode", "allowTLS", *flags) as server:
        server.client.news.articles.insert_many({"words": record} for record in RECORDS)
        line = f"vocab --collection articles --min-count 1 mongodb://{server.address}/news?tls=true"
        for options, message in {
            "&serverSelectionTimeoutMS=1000": "handshake failed",
            "&tlsCAFile=missing.pem": "TLS file",
            "&tlsCAFile=notes.txt": "TLS file",
            "&tlsCertificateKeyFile=notes.txt": "TLS file",
        }.items():
            assert message in w2v(line + options, status=1).stderr
        w2v(line + "&tlsCAFile=server.pem")
    assert read_cached_corpus() == RECORDS


def test_logins_and_their_passwords(w2v, tmp_path_factory, monkeypatch):
    with start_server(tmp_path_factory, "--auth") as server:
        server.client.admin.command("createUser", "ann", pwd="hunter@2/x", roles=["root"])
        address = f"{server.address}/news?authSource=admin"
        good = f"mongodb://ann:hunter%402%2Fx@{address}"
        with MongoClient(good) as client:
            client.news.articles.insert_many({"words": record} for record in RECORDS)
        monkeypatch.setenv("CORPUS_URI", good)
        output = w2v("vocab env:CORPUS_URI --collection articles --min-count 1").output
        for uri, message in {
            f"mongodb://ann:hunter3@{address}": "refused the login",
            f"mongodb://{address}": "refused the login",
            f"mongodb://ann:hunter@2/x@{address}": "percent-encode",
            f"mongodb://ann:hunter%zz@{address}": "percent-encode",
            f"mongodb://ann:hunter?x@{address}": "percent-encode",
            f"mongodb://{server.address}/hunter@{address}": "percent-encode",
            f"mongodb://{address}&tlsCertificateKeyFilePassword=a@hunter": "percent-encode",
            f"mongodb:/ann:hunter@{address}": "no file",
            f"mongo://ann:hunter@{address}": "No reader",
        }.items():
            result = w2v("vocab --collection articles", uri, status=1)
            assert message in result.stderr
            output += result.output
    output += w2v("train --dim 8").output + w2v("cache").output
    assert f"snapshot of mongodb://{server.address}/news that was read on 20" in output
    assert read_cached_corpus() == RECORDS
    assert "hunter" not in output + read_vocab_tsv()
    assert not any(b"hunter" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_a_where_filter(server):
    assert read_records(server.uri, collection="mixed", filter={"$where": "this.n == 7"}) == [["doc", "7"]]


def test_a_server_that_is_too_old_for_the_driver(w2v, server, monkeypatch):
    monkeypatch.setattr("pymongo.common.MIN_SUPPORTED_WIRE_VERSION", 999)
    assert "requires MongoDB 4.4" in w2v("vocab --collection mixed", server.uri, status=1).stderr


@pytest.mark.parametrize(("mechanism", "extra"), [("MONGODB-AWS", "aws"), ("GSSAPI", "gssapi")])
def test_a_missing_authentication_extra_is_named(w2v, server, monkeypatch, mechanism, extra):
    monkeypatch.setitem(sys.modules, "pymongo_auth_aws", None)
    monkeypatch.setattr("pymongo.synchronous.auth.HAVE_KERBEROS", False)
    uri = f"mongodb://ann:secret@{server.address}/news?authMechanism={mechanism}&authSource=$external"
    error = w2v("vocab --collection mixed", uri, status=1).stderr
    assert f"pymongo[{extra}]" in error
    assert "secret" not in error


def test_where_and_columns_use_native_values(server):
    ids = [ObjectId() for _ in range(3)]
    documents = [{"text": "a", "at": datetime(2019, 1, 1)}, {"text": "b"}, {"text": "c", "at": datetime(2021, 1, 1)}]
    server.client.news.dated.insert_many({"_id": id, **document} for id, document in zip(ids, documents, strict=True))
    request = MetadataRequest(columns=["_id", "at"])
    [batch] = read_batches(server.uri, collection="dated", where="at>=2020", limit=1, metadata=request)
    assert (batch.lines, batch.metadata.record_indices.tolist()) == (b"c\n", [2])
    assert batch.metadata.list_column_values() == [{"_id": ids[2], "at": datetime(2021, 1, 1)}]
    server.client.news.dated.drop()
