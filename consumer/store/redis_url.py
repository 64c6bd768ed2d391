"""The store's URL, which may name several nodes of a Cluster, or several Sentinels and their primary."""

import re
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import redis
from redis import exceptions
from redis.connection import parse_url

from consumer.errors import InputError
from consumer.store.redis_shards import NodeAddress

_HOSTS = re.compile(r"(?P<before>rediss?://([^/?#]*@)?)(?P<hosts>[^/?#@]+)(?P<after>[^@]*)")
_SENTINELS = re.compile(
    r"(?P<scheme>rediss?)\+sentinel(?P<hosts>://[^/?#]+)/(?P<name>[^/?#@]+)(?P<after>[^@]*)"
)


class RedisUrl(NamedTuple):
    nodes: list[NodeAddress]
    options: dict[str, Any]
    """The library's, for any of the nodes."""
    primary_name: str | None = None
    """What the nodes, being Sentinels, call the primary."""
    sentinel_username: str | None = None


def parse_redis_url(url: str) -> RedisUrl:
    """No error quotes the URL, because a malformed one shows its password anywhere."""
    try:
        return _parse_sentinels(found) if (found := _SENTINELS.fullmatch(url)) else _parse(url)
    except (ValueError, TypeError, exceptions.RedisError):
        pass
    raise InputError(
        "the store's URL is malformed or has an unknown option: write redis://HOST:PORT/0, "
        "rediss://HOST:PORT/0?ssl_ca_certs=FILE or, for a Cluster, redis://HOST:PORT,HOST:PORT/0, "
        "or, for Sentinels, redis+sentinel://HOST:PORT,HOST:PORT/NAME/0, "
        "and percent-encode any password in it"
    )


def _parse_sentinels(url: re.Match[str]) -> RedisUrl:
    path, _, query = url["after"].partition("?")
    options = dict(option.split("=", 1) for option in query.split("&") if option)
    username = unquote(options.pop("sentinel_username", "")) or None
    rest = "&".join(map("=".join, options.items()))
    plain = _parse(f"{url['scheme']}{url['hosts']}{path}?{rest}", usual_port=26379)
    return plain._replace(primary_name=unquote(url["name"]), sentinel_username=username)


def _parse(url: str, usual_port: int = 6379) -> RedisUrl:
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
        nodes.append((options["host"], int(options.get("port", usual_port))))
    return RedisUrl(nodes, options)
