"""A Schema Registry on loopback, and messages written through it by Confluent's own serializers."""

import base64
import json
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from consumer.config.events import RegistrySettings
from consumer.kafka.messages import Message
from tests.consumer.decode.dialects import DIALECTS, proto_text
from tests.consumer.decode.messages import START


class LoopbackRegistry:
    """The calls of the REST API that serializers and readers make. `certificates` turns on mutual TLS."""

    def __init__(self, credentials=None, certificates=None):
        self.credentials, self.certificates = credentials, certificates
        self.schemas, self.subjects, self.lookups = [], {}, 0
        self.dialect = DIALECTS["confluent 8"]
        self.withheld = set()
        """Ids that it does not have yet."""
        self.outage = None
        """An HTTP status to answer everything with."""
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        if certificates:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates.ca)
            context.load_cert_chain(certificates.certificate, certificates.key)
            context.verify_mode = ssl.CERT_REQUIRED
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if certificates else 'http'}://127.0.0.1:{self._server.server_port}"
        self.settings = RegistrySettings(url=self.url)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def client(self):
        options = {"url": self.url}
        if self.credentials:
            options["basic.auth.user.info"] = self.credentials
        if files := self.certificates:
            options["ssl.ca.location"] = str(files.ca)
            options["ssl.certificate.location"] = str(files.certificate)
            options["ssl.key.location"] = str(files.key)
        return SchemaRegistryClient(options)

    def answer(self, method, path, query, body):
        match method, path:
            case "POST", ["subjects", subject, *versions]:
                schema = {key: body[key] for key in ("schema", "schemaType", "references") if body.get(key)}
                if versions and schema not in self.schemas:
                    self.schemas.append(schema)
                known = self.subjects.setdefault(subject, [])
                if versions and schema not in known:
                    known.append(schema)
                if schema in known:
                    return 200, self._describe(schema) | {
                        "subject": subject,
                        "version": known.index(schema) + 1,
                    }
            case "GET", ["schemas", "types"]:
                return 200, ["JSON", "PROTOBUF", "AVRO"]
            case "GET", ["schemas", kind, name] if kind == "ids" or self.dialect.knows_guids:
                self.lookups += 1
                for described in map(self._describe, self.schemas):
                    if (
                        name in (str(described["id"]), described["guid"])
                        and described["id"] not in self.withheld
                    ):
                        return self._in_format(described, path, query)
                status, code = self.dialect.absent
                return status, {"error_code": code, "message": "Schema not found"}
            case "GET", ["subjects", subject, "versions", version]:
                if subject not in self.subjects:
                    return 404, {"error_code": 40401, "message": "Subject not found"}
                described = self._describe(self.subjects[subject][int(version) - 1])
                return self._in_format(described | {"subject": subject, "version": int(version)}, path, query)
            case _:
                return 404, {"error_code": self.dialect.no_such_path, "message": "HTTP 404 Not Found"}
        return 404, {"error_code": 40403, "message": "Schema not found"}

    def _describe(self, schema):
        number = self.schemas.index(schema) + 1
        described = schema | {"id": number, "guid": str(uuid.UUID(int=number << 64))}
        return {key: value for key, value in described.items() if (key, value) != ("schemaType", "AVRO")}

    def _in_format(self, described, path, query):
        dialect, kind, is_asked = self.dialect, described.get("schemaType"), "format" in query
        if not dialect.knows_guids:
            del described["guid"]
        if kind is None and is_asked and (status := dialect.avro_serialized) != 200:
            return status, {"error_code": status, "message": "Format not supported: serialized"}
        if kind == "PROTOBUF" and not described["schema"].startswith("syntax") and not dialect.keeps_base64:
            descriptor = base64.b64decode(described["schema"])
            if not is_asked or path[0] not in dialect.serializes:
                file = descriptor_pb2.FileDescriptorProto.FromString(descriptor)
                described["schema"] = proto_text(file, dialect.maps)
            elif dialect.raw_descriptors:
                described["schema"] = descriptor.decode(errors="replace")
        return 200, described

    def avro(self, schema, events, references=(), **options):
        parsed = Schema(json.dumps(schema), "AVRO", list(references))
        return _written(lambda conf: AvroSerializer(self.client(), parsed, conf=conf), events, **options)

    def json_schema(self, events, **options):
        schema = json.dumps({"title": "Prediction", "type": "object"})
        return _written(lambda conf: JSONSerializer(schema, self.client(), conf=conf), events, **options)

    def protobuf(self, messages, **options):
        kind = type(messages[0])
        return _written(lambda conf: ProtobufSerializer(kind, self.client(), conf), messages, **options)


def _written(make_serializer, events, in_header=False):
    conf = {"subject.name.strategy": lambda context, _: f"{context.topic}-value"}
    serialize = make_serializer(
        conf | ({"schema.id.serializer": header_schema_id_serializer} if in_header else {})
    )
    messages = []
    for event in events:
        context = SerializationContext("predictions", MessageField.VALUE, [])
        messages.append(Message(serialize(event, context), timestamp=START, headers=context.headers or None))
    return messages


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, address = self.server.registry, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        expected = (
            registry.credentials and "Basic " + base64.b64encode(registry.credentials.encode()).decode()
        )
        if status := registry.outage or (
            401 if expected and self.headers["Authorization"] != expected else None
        ):
            answer = {"error_code": status, "message": "Refused"}
        else:
            path = [unquote(part) for part in address.path.strip("/").split("/")]
            status, answer = registry.answer(self.command, path, parse_qs(address.query), body)
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


def avro_schema(**types):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    return {"type": "record", "name": "Prediction", "namespace": "demo", "fields": fields}


def avro_schema_for(wanted):
    types = {name: ["null", "double" if kind == "numeric" else "string"] for name, kind, *_ in wanted}
    return avro_schema(id="string", ts={"type": "long", "logicalType": "timestamp-millis"}, **types)


FEATURES_FILE = """name: "features.proto" package: "demo" syntax: "proto3"
dependency: "google/protobuf/wrappers.proto"
enum_type {name: "Channel" value {name: "web" number: 0} value {name: "pos" number: 1}}
message_type {name: "Features"
  field {name: "amount" number: 1 type: TYPE_DOUBLE}
  field {name: "age" number: 2 type_name: ".google.protobuf.Int32Value"}
  field {name: "channel" number: 3 type_name: ".demo.Channel"}}"""
EVENTS_FILE = """name: "events.proto" package: "demo" syntax: "proto3"
dependency: ["features.proto", "google/protobuf/timestamp.proto", "google/protobuf/struct.proto"]
message_type {name: "Label" field {name: "id" number: 1 type: TYPE_STRING}}
message_type {name: "Log" nested_type {name: "Prediction"
  field {name: "at" number: 1 type_name: ".google.protobuf.Timestamp"}
  field {name: "one" number: 2 type_name: ".demo.Features"}
  field {name: "many" number: 3 type_name: ".demo.Features" label: LABEL_REPEATED}
  field {name: "vector" number: 4 type: TYPE_DOUBLE label: LABEL_REPEATED}
  field {name: "loose" number: 5 type_name: ".google.protobuf.Struct"}
  field {name: "named" number: 6 type_name: "NamedEntry" label: LABEL_REPEATED}
  nested_type {name: "NamedEntry" options {map_entry: true}
    field {name: "key" number: 1 type: TYPE_STRING} field {name: "value" number: 2 type: TYPE_DOUBLE}}}}"""


def protobuf_classes(*files, imports=()):
    """The message classes, by name, of file descriptors in text format. `imports` are generated modules."""
    pool = descriptor_pool.DescriptorPool()
    for module in imports:
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    parsed = [text_format.Parse(text, descriptor_pb2.FileDescriptorProto()) for text in files]
    return message_factory.GetMessages(parsed, pool)


def protobuf_class_for(wanted, optional=()):
    types = {"id": "STRING", "ts": "INT64"}
    types |= {name: "DOUBLE" if kind == "numeric" else "STRING" for name, kind, *_ in wanted}
    body = ""
    for number, (name, kind) in enumerate(types.items(), 1):
        presence = f"proto3_optional: true oneof_index: {optional.index(name)}" if name in optional else ""
        body += f'field {{name: "{name}" number: {number} type: TYPE_{kind} {presence}}}'
    body += "".join(f'oneof_decl {{name: "_{name}"}}' for name in optional)
    file = f'name: "p.proto" package: "demo" syntax: "proto3" message_type {{name: "Prediction" {body}}}'
    return protobuf_classes(file)["demo.Prediction"]
