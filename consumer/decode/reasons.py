"""Why a message is rejected, and the limits past which it is."""

from enum import StrEnum
from typing import Self

LARGEST_MESSAGE = 16 * 2**20
DEEPEST_NESTING = 400
MOST_ROWS = 100_000


class Reason(StrEnum):
    meaning: str

    def __new__(cls, name: str, meaning: str = "") -> Self:
        reason = str.__new__(cls, name)
        reason._value_, reason.meaning = name, meaning
        return reason

    TOMBSTONE = "tombstone", "The message has no value."
    TOO_LARGE = "too_large", f"The value is larger than {LARGEST_MESSAGE // 2**20} MiB."
    TOO_DEEP = "too_deep", f"Lists and objects are nested more than {DEEPEST_NESTING} deep."
    NOT_UTF8 = "not_utf8", "The text is not UTF-8."
    BROKEN_JSON = "broken_json", "The value is not one JSON document."
    NOT_AN_OBJECT = (
        "not_an_object",
        "The value is a list, a number, a string or null where an object belongs.",
    )
    NO_ROWS = "no_rows", "The list of predictions is absent or empty."
    UNEVEN_ROWS = "uneven_rows", "Lists or tensors that should hold the same predictions differ in length."
    TOO_MANY_ROWS = "too_many_rows", f"The message holds more than {MOST_ROWS:,} predictions."
    NO_TIMESTAMP = "no_timestamp", "The timestamp is absent or null."
    BAD_TIMESTAMP = "bad_timestamp", "The timestamp is neither ISO 8601 nor a count since 1970."
    NO_SCHEMA_ID = "no_schema_id", "Neither the value's prefix nor a header names a schema."
    UNKNOWN_SCHEMA = (
        "unknown_schema",
        "The registry gives no readable schema for the id, or one of another format.",
    )
    BROKEN_BODY = "broken_body", "The Avro or Protobuf bytes do not follow their schema."
    OTHER_TYPE = "other_type", "The Protobuf message type has none of the wanted fields."
    NOT_AN_INFERENCE = "not_an_inference", "The message is not a KServe request or response."
    UNSUPPORTED = (
        "unsupported",
        "The message has a tensor without readable data, or a schema that cannot be read safely.",
    )
