"""Why a message is rejected, and the limits past which it is."""

from enum import StrEnum

LARGEST_MESSAGE = 16 * 2**20
DEEPEST_NESTING = 400
MOST_ROWS = 100_000


class Reason(StrEnum):
    TOMBSTONE = "tombstone"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    NOT_UTF8 = "not_utf8"
    BROKEN_JSON = "broken_json"
    NOT_AN_OBJECT = "not_an_object"
    NO_ROWS = "no_rows"
    UNEVEN_ROWS = "uneven_rows"
    TOO_MANY_ROWS = "too_many_rows"
    NO_TIMESTAMP = "no_timestamp"
    BAD_TIMESTAMP = "bad_timestamp"
    NO_SCHEMA_ID = "no_schema_id"
    UNKNOWN_SCHEMA = "unknown_schema"
    BROKEN_BODY = "broken_body"
    OTHER_TYPE = "other_type"
    NOT_AN_INFERENCE = "not_an_inference"
    UNSUPPORTED = "unsupported"


MEANINGS: dict[str, str] = {
    Reason.TOMBSTONE: "The message has no value.",
    Reason.TOO_LARGE: f"The value is larger than {LARGEST_MESSAGE // 2**20} MiB.",
    Reason.TOO_DEEP: f"Lists and objects are nested more than {DEEPEST_NESTING} deep.",
    Reason.NOT_UTF8: "The text is not UTF-8.",
    Reason.BROKEN_JSON: "The value is not one JSON document.",
    Reason.NOT_AN_OBJECT: "The value is a list, a number, a string or null where an object belongs.",
    Reason.NO_ROWS: "The list of predictions is absent or empty.",
    Reason.UNEVEN_ROWS: "Lists or tensors that should hold the same predictions differ in length.",
    Reason.TOO_MANY_ROWS: f"The message holds more than {MOST_ROWS:,} predictions.",
    Reason.NO_TIMESTAMP: "The timestamp is absent or null.",
    Reason.BAD_TIMESTAMP: "The timestamp is neither ISO 8601 nor a count since 1970.",
    Reason.NO_SCHEMA_ID: "Neither the value's prefix nor a header names a schema.",
    Reason.UNKNOWN_SCHEMA: "The registry has no such schema, or has it in another format.",
    Reason.BROKEN_BODY: "The Avro or Protobuf bytes do not follow their schema.",
    Reason.OTHER_TYPE: "The Protobuf message type has none of the wanted fields.",
    Reason.NOT_AN_INFERENCE: "The message is not a KServe request or response.",
    Reason.UNSUPPORTED: "The message has binary tensors, or a schema that cannot be read safely.",
}
