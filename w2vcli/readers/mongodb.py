"""Read a MongoDB collection in `_id` order, each document exactly once.

The driver's messages about a URI may quote its password, so none of them is shown.
"""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import Any
from urllib.parse import quote

import pymongo
from bson import json_util
from bson.errors import BSONError
from pymongo import MongoClient
from pymongo.collection import Collection
from pymongo.common import MIN_SUPPORTED_SERVER_VERSION
from pymongo.errors import ConfigurationError, ConnectionFailure, OperationFailure, PyMongoError
from pymongo.uri_parser import split_options

from w2vcli.errors import UsageError, W2VError
from w2vcli.messages import Option
from w2vcli.readers.fields import DEFAULT_FIELDS
from w2vcli.readers.locations import COSMOS_APP_NAME, redact_uri
from w2vcli.readers.mongodb_cursor import Document, find_resumably
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import Input, ValueBatch
from w2vcli.readers.statistics import ReadStatistics

CONNECT_TIMEOUT_SECONDS = 3
_CLOSE_TIMEOUT_SECONDS = 0.3
_EXAMPLE_FILTER = '{"year": {"$gte": 2020}}'
_AUTHENTICATION_ERROR_CODES = {13, 18, 8000}  # Unauthorized, AuthenticationFailed, and Atlas's code for both


def read_mongodb(input: Input, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[ValueBatch]:
    yield ValueBatch(enumerate(_read_collection(input.location, options, statistics), 1), f"{input.name}, document")


def _read_collection(location: str, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[Document | None]:
    name, query = redact_uri(location), _parse_filter(options.filter)
    try:
        with _connect(location) as client:
            collection, is_view = _find_collection(client, options.collection, name)
            yield from _iter_documents(collection, is_view, query, name, options, statistics)
    except ConnectionFailure as error:
        cause, hint = "no answer", "Check that it is running, and whether it needs tls=true in the URI"
        if "SSL" in str(error):
            cause, hint = "the TLS handshake failed", "Check that it uses TLS, and name its authority with tlsCAFile"
        raise W2VError(f"Cannot reach the MongoDB server at {name} ({cause}).", f"{hint}.") from None
    except OperationFailure as error:
        if error.code in _AUTHENTICATION_ERROR_CODES:
            raise W2VError(
                f"The MongoDB server at {name} refused the login, or the user may not read this. "
                "Check the user name, the password and authSource in the URI."
            ) from None
        cause = (error.details or {}).get("errmsg", error.code)
        raise W2VError(
            f"The MongoDB server at {name} refused the query ({cause}).",
            t"Check {Option('filter')} and {Option('field')}.",
        ) from None
    except (PyMongoError, BSONError) as error:
        _check_dns_lookup(error, location)
        if isinstance(error, ConfigurationError) and (explanation := _explain_configuration_error(error)):
            raise W2VError(f"Cannot read {name}: {explanation}.") from None
        raise W2VError(f"Reading {name} failed ({type(error).__name__}).", "Check the URI and the data.") from None


def _explain_configuration_error(error: ConfigurationError) -> str | None:
    """Return the cause of `error` and its remedy, without the driver's own text, or None if it is unknown."""
    message = str(error)
    if "reports wire version" in message:
        return (
            f"the server is too old for pymongo {pymongo.version}, which requires MongoDB "
            f"{MIN_SUPPORTED_SERVER_VERSION} or later. Upgrade it, or save the collection as JSON with mongoexport"
        )
    if "requires wire version" in message:
        return f"the server is too new for pymongo {pymongo.version}. Run `pip install --upgrade pymongo`"
    for mechanism, extra in ("MONGODB-AWS", "aws"), ("GSSAPI", "gssapi"):
        if mechanism in message and "install" in message:
            return f"authMechanism={mechanism} requires an extra package. Run `pip install 'pymongo[{extra}]'`"
    return None


def _parse_filter(filter: Any) -> Mapping[str, Any]:
    try:
        query = json_util.loads(filter) if isinstance(filter, str) else filter or {}
    except ValueError, TypeError, BSONError:
        query = None
    if not isinstance(query, Mapping):
        raise UsageError(t"{Option('filter')} must be a JSON object, such as '{_EXAMPLE_FILTER}'.")
    return query


@contextmanager
def _connect(uri: str) -> Iterator[MongoClient[Document]]:
    client = _create_client(COSMOS_APP_NAME.sub(lambda name: quote(name[0]), uri))
    try:
        yield client
    finally:
        with pymongo.timeout(_CLOSE_TIMEOUT_SECONDS):  # after Ctrl-C, do not wait for a server that hangs
            client.close()


def _check_dns_lookup(error: Exception, uri: str) -> None:
    """Raise W2VError if `error` came from the SRV lookup, which the driver does on creation or on first use."""
    from dns.exception import DNSException

    if isinstance(error.__context__, DNSException):
        raise W2VError(
            f"The DNS look-up (SRV) for {redact_uri(uri)} failed. Check the host's name and the network, "
            "or list the servers in a mongodb:// URI."
        ) from None


def _create_client(uri: str) -> MongoClient[Document]:
    scheme, _, rest = uri.partition("://")
    timeouts = ("serverSelectionTimeoutMS", "connectTimeoutMS")
    options: Document = {
        name: CONNECT_TIMEOUT_SECONDS * 1000 for name in timeouts if f"{name}=".lower() not in rest.lower()
    }
    try:
        if re.search("[/?].*@", rest, re.DOTALL):  # the driver could take part of the password for a host
            raise ValueError
        with warnings.catch_warnings(action="ignore"):
            _validate_uri_options(uri)
            return MongoClient(f"{scheme.lower()}://{rest}", datetime_conversion="DATETIME_AUTO", **options)
    except (OSError, ValueError, TypeError, ConfigurationError) as error:
        _check_dns_lookup(error, uri)
        if isinstance(error, OSError) or "certificate" in str(error):
            raise W2VError(
                f"A TLS file in the URI for {redact_uri(uri)} is missing or unusable. "
                "Check tlsCAFile, tlsCertificateKeyFile and its password."
            ) from None
        raise W2VError(
            f"The MongoDB URI for {redact_uri(uri)} is not valid. Write mongodb://USER:PASSWORD@HOST:PORT/DATABASE, "
            "and percent-encode any @ : / ? or % in the password (%40 for @)."
        ) from None


def _validate_uri_options(uri: str) -> None:
    """Raise W2VError for an invalid option in `uri`. The driver would ignore it: `tls=True` would disable TLS."""
    try:
        if options := uri.partition("?")[2]:
            split_options(options, validate=True, warn=False)
    except ValueError, TypeError, ConfigurationError:
        raise W2VError(
            f"An option after the ? in the URI for {redact_uri(uri)} is unknown or has a bad value. "
            "Check their spelling; true and false are in lower case."
        ) from None


def _find_collection(
    client: MongoClient[Document], collection_name: str | None, name: str
) -> tuple[Collection[Document], bool]:
    try:
        database = client.get_default_database()
    except ConfigurationError:
        raise UsageError(f"The URI {name} names no database.", "Add one: mongodb://HOST/DATABASE?OPTIONS.") from None
    # These two options let a user who may read just one collection list it.
    collection_types = {
        entry["name"]: entry["type"] for entry in database.list_collections(nameOnly=True, authorizedCollections=True)
    }
    if collection_name is not None and collection_name in collection_types:
        return database[collection_name], collection_types[collection_name] != "collection"
    available = (
        f"it has {', '.join(sorted(collection_types)[:20])}"
        if collection_types
        else "the database is empty or does not exist"
    )
    if collection_name is None:
        raise UsageError(t"Name a collection of {name} with {Option('collection')} ({available}).")
    raise W2VError(
        f"There is no collection {collection_name!r} in {name} ({available}).", t"Check {Option('collection')}."
    )


def _iter_documents(
    collection: Collection[Document],
    is_view: bool,
    query: Mapping[str, Any],
    name: str,
    options: ReaderOptions,
    statistics: ReadStatistics,
) -> Iterator[Document | None]:
    statistics.field_names = _fetch_field_names(collection, query)
    paths = [path for field in options.fields for path in _get_projection_paths(field)]
    projection: Document = {path: 1 for path in paths if not path.startswith(tuple(f"{parent}." for parent in paths))}
    first, second = DEFAULT_FIELDS
    if options.field is None and second not in options.fields and {first, second} <= set(statistics.field_names):
        # Fetch `second` only where `first` is missing: this costs server time, and halves the transfer.
        projection[second] = {"$cond": [f"${first}", "$$REMOVE", f"${second}"]}
    expected_field_count = len({"_id", *((field or "").partition(".")[0] for field in options.required_fields)})
    documents = find_resumably(collection, is_view, query, projection, options.limit)
    for number, document in enumerate(documents, 1):
        if document is None:
            statistics.report_bad_record(
                f"{name}, document {number:,}, is not valid BSON, or holds a string that is not UTF-8"
            )
        elif len(document) < expected_field_count and not statistics.first_bad_record:
            # The message lists this document's fields, which the projection hid.
            document = dict.fromkeys(_fetch_field_names(collection, {"_id": {"$eq": document.get("_id")}})) | document
        yield document


def _get_projection_paths(field: str | None) -> Sequence[str]:
    if field is None:
        return DEFAULT_FIELDS
    top, *inner = field.split(".")
    return [".".join([top, *takewhile(lambda name: not name.isdecimal(), inner)])]  # a projection cannot index a list


def _fetch_field_names(collection: Collection[Document], query: Mapping[str, Any]) -> list[str]:
    """Return the top-level field names of the first document that matches `query`, without fetching its values."""
    names = {"$map": {"input": {"$objectToArray": "$$ROOT"}, "in": "$$this.k"}}
    stages: list[Document] = [{"$sort": {"_id": 1}}, {"$limit": 1}, {"$project": {"names": names}}]
    with suppress(BSONError):
        try:
            documents = list(collection.aggregate([{"$match": query}, *stages]))
        except OperationFailure:  # $match rejects $where and $near, which find accepts
            documents = list(collection.find(query, {"names": names}, sort=[("_id", 1)], limit=1))
        return [name for document in documents for name in document["names"]]
    return []
