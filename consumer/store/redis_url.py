"""The store's URL, which may name several nodes of a Cluster: redis://HOST:PORT,HOST:PORT/0."""

import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import redis
from redis import exceptions
from redis.connection import parse_url

from consumer.errors import InputError
from consumer.store.redis_shards import NodeAddress

_HOSTS = re.compile(r"(?P<before>rediss?://([^/?#]*@)?)(?P<hosts>[^/?#@]+)(?P<after>[^@]*)")


class RedisUrl(NamedTuple):
    nodes: list[NodeAddress]
    options: dict[str, Any]
    """The library's, for any of the nodes."""


def parse_redis_url(url: str) -> RedisUrl:
    """No error quotes the URL, because a malformed one shows its password anywhere."""
    try:
        return _parse(url)
    except (ValueError, TypeError, exceptions.RedisError):
        pass
    raise InputError(
        "the store's URL is malformed or has an unknown option: write redis://HOST:PORT/0, "
        "rediss://HOST:PORT/0?ssl_ca_certs=FILE or, for a Cluster, redis://HOST:PORT,HOST:PORT/0, "
        "and percent-encode any password in it"
    )


def _parse(url: str) -> RedisUrl:
    if not (found := _HOSTS.fullmatch(url)):
        raise ValueError
    nodes, options = [], {}
    for host in found["hosts"].split(","):
        single = found["before"] + host.strip() + found["after"]
        int(urlsplit(single).path.strip("/") or 0)
        redis.ConnectionPool.from_url(single).make_connection()  # Checks the options, and opens nothing.
        options = parse_url(single)  # type: ignore[no-untyped-call]
        if "host" not in options:
            raise ValueError
        nodes.append((options["host"], int(options.get("port", 6379))))
    return RedisUrl(nodes, options)
