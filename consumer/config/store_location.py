"""Tells a file name from a misspelt server address, which would otherwise become a file and be printed."""

import re

REDIS_SCHEMES = ("redis://", "rediss://", "redis+sentinel://", "rediss+sentinel://")

_ADDRESS = re.compile(
    r"""
      .*://
    | \s* (rediss?|valkeys?|unix|tcp) (\+sentinel)? (:|//)
    | .* \b(password|pwd) \s* =
    | (?! [a-z]:[\\/] ) [^/\\]* : .* @                            # user:password@host, but no Windows drive
    | (//)? [^/\\]* :\d{1,5} \s* ($ | [/?,;\s\]'"])               # host:port, alone or in a list
    | .* @ [^/\\]+ :\d{1,5} (/\d*)? $                             # A password with a slash in it
    | ([^/\\]*@)? (localhost | \d{1,3}(\.\d{1,3}){3}) (/\d+)? $
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def check_store_location(location: str) -> str:
    if not location.startswith(REDIS_SCHEMES) and _ADDRESS.match(location):
        raise ValueError(
            "this looks like a server's address: write redis://HOST:PORT/0, or rediss://HOST:PORT/0 for TLS, "
            "or redis+sentinel://HOST:PORT,HOST:PORT/NAME/0, "
            "and put any password in DRIFTGAUGE_STORE_PASSWORD. "
            "If it is a file, start it with ./"
        )
    return location
