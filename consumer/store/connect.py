"""Choose a back end from the `store` setting."""

from consumer.config.store_location import REDIS_SCHEMES
from consumer.errors import InputError
from consumer.store.interface import Store


def open_store(
    location: str,
    namespace: str,
    *,
    password: str | None = None,
    sentinel_password: str | None = None,
    create: bool = True,
) -> Store:
    """Open a Redis URL, a SQLite file or `:memory:`. Stores with different namespaces share no record.

    Redis need not be up yet. Without `create`, a missing file is an error.
    """
    if location.startswith(REDIS_SCHEMES):
        from consumer.store.redis_store import RedisStore

        return RedisStore(location, namespace, password, sentinel_password)
    if "://" in location or not location:
        # The location is not quoted: it may hold a password.
        raise InputError("store must be a file path, or a URL that starts with redis:// or rediss://")

    from consumer.store.sqlite_store import SqliteStore

    return SqliteStore(location, namespace, create=create)
