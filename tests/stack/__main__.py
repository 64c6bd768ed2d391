"""`python -m tests.stack`: start Kafka and Redis, print their addresses, and stop on SIGTERM or Ctrl-C."""

import json
import signal
import sys

from tests.stack import Kafka, MissingProgram, Redis


def main():
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    try:
        with Redis() as redis, Kafka() as kafka:
            print(json.dumps({"kafka": kafka.address, "redis": redis.url}), flush=True)
            while True:
                signal.pause()
    except MissingProgram as missing:
        sys.exit(str(missing))


if __name__ == "__main__":
    main()
