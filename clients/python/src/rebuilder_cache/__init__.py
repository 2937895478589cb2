"""A client for Redis caches that rebuilder keeps right. README.md is the manual."""

from .cache import Cache
from .client import Client
from .codec import BytesCodec, Codec, JsonCodec, TextCodec
from .endpoint import LoaderEndpoint, Reply, RequestedKey
from .errors import FormatError, NotFound, Overloaded, Unavailable
from .local import LocalCache

__all__ = [
    "BytesCodec",
    "Cache",
    "Client",
    "Codec",
    "FormatError",
    "JsonCodec",
    "LoaderEndpoint",
    "LocalCache",
    "NotFound",
    "Overloaded",
    "Reply",
    "RequestedKey",
    "TextCodec",
    "Unavailable",
]
