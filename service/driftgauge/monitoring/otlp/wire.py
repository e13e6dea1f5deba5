"""OTLP's wire formats: protobuf or JSON, optionally compressed."""

import base64
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping

import orjson
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.protobuf.message import Message as Protobuf
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from driftgauge.core.message import to_text_or_json
from driftgauge.errors import BadRequest
from driftgauge.monitoring.otlp import JSON, PROTOBUF, ExportTooLargeError
from driftgauge.serialization.schema import MAX_NAME_LENGTH

type Attributes = Mapping[str, AnyValue]

# Typical exports compress about 20:1, and those with a long repeated prompt a few hundred to one.
MIN_DECOMPRESSED_LIMIT_BYTES, MAX_COMPRESSION_RATIO = 2**23, 200
# A 2-byte nested message decodes to up to 200 bytes, so the number of parts is limited too. These
# bytes can start a part: first a span, record or value, and second any other nested message.
PART_START_BYTES = {PROTOBUF: (b"\x12", b"\n*2JZj"), JSON: (b"{", b"[,")}
MAX_PARTS, MAX_PARTS_PER_BYTE = (500_000, 3_000_000), 20
CALL_MARKERS = (b"gen_ai.", b"llm.")
ID_FIELDS = ("traceId", "spanId", "parentSpanId")
CHUNK_BYTES = 2**16
GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def check_and_decompress_body(
    body: bytes,
    media_type: str,
    *,
    is_compressed: bool,
    max_bytes: int,
    reserve_bytes: Callable[[int], None],
) -> bytes:
    """Check the size limits of `body`, and return it decompressed.

    `reserve_bytes` is called with the decompressed size before that memory is allocated.

    Raises:
        ExportTooLargeError: The export exceeds `max_bytes` or has too many parts.
        BadRequest: `is_compressed` is true, and `body` is not a valid compressed stream.
    """
    # The first pass retains nothing, so a rejected body is never decompressed into memory.
    chunks = decompress_chunks(body, max_bytes) if is_compressed else [body]
    reserve_bytes(check_part_counts_and_get_size(chunks, media_type, len(body)))
    return b"".join(decompress_chunks(body, max_bytes)) if is_compressed else body


def decompress_chunks(body: bytes, max_bytes: int) -> Iterator[bytes]:
    """Yield the decompressed chunks of a gzip or deflate `body`.

    Raises:
        ExportTooLargeError: The output exceeds `max_bytes` or the limit on the compression ratio.
        BadRequest: `body` is not exactly one valid compressed stream.
    """
    max_bytes = min(max_bytes, max(MIN_DECOMPRESSED_LIMIT_BYTES, MAX_COMPRESSION_RATIO * len(body)))
    stream, size = zlib.decompressobj(GZIP_OR_ZLIB), 0
    for offset in range(0, len(body), CHUNK_BYTES):
        pending = body[offset : offset + CHUNK_BYTES]
        try:
            while chunk := stream.decompress(pending, CHUNK_BYTES):
                if (size := size + len(chunk)) > max_bytes:
                    raise ExportTooLargeError(
                        f"The body decompresses to over {max_bytes:,} bytes. Send smaller batches."
                    )
                yield chunk
                pending = stream.unconsumed_tail
        except zlib.error:
            raise BadRequest("The body is not compressed as Content-Encoding says.") from None
        if stream.unused_data:
            break
    if not stream.eof or stream.unused_data:
        raise BadRequest("The body is not one whole compressed stream.")


def check_part_counts_and_get_size(
    chunks: Iterable[bytes], media_type: str, received_bytes: int
) -> int:
    """Return the total size of `chunks`, without retaining any of them.

    Raises:
        ExportTooLargeError: The export has too many parts, in total or for `received_bytes`.
    """
    size, counts = 0, [0] * len(MAX_PARTS)
    for chunk in chunks:
        size += len(chunk)
        for index, start_bytes in enumerate(PART_START_BYTES[media_type]):
            counts[index] += sum(map(chunk.count, start_bytes))
    for count, max_count in zip(counts, MAX_PARTS, strict=True):
        if count > min(max_count, 10_000 + MAX_PARTS_PER_BYTE * received_bytes):
            raise ExportTooLargeError(
                "The export has too many parts for its size. Send smaller batches."
            )
    return size


def has_model_call_marker(raw: bytes) -> bool:
    """Return whether a serialized span or record may be a model call; faster than decoding it."""
    return CALL_MARKERS[0] in raw or CALL_MARKERS[1] in raw


def decode_export[P: Protobuf](message_type: type[P], body: bytes, media_type: str) -> P:
    """Parse `body` in `media_type` as a `message_type`, or raise BadRequest."""
    export: P = message_type()
    try:
        if media_type == PROTOBUF:
            export.ParseFromString(body)
        elif isinstance(document := orjson.loads(body), dict):
            _drop_non_calls_and_encode_ids(document)
            json_format.ParseDict(document, export, ignore_unknown_fields=True)
        else:
            raise ValueError
    except DecodeError, json_format.ParseError, ValueError, TypeError, OverflowError:
        # The parsers' own messages quote the body.
        raise BadRequest(f"The body is not an {message_type.__name__} in {media_type}.") from None
    return export


def encode_message(message: Protobuf, media_type: str) -> bytes:
    """Serialize `message` in `media_type`."""
    if media_type == PROTOBUF:
        return bytes(message.SerializeToString())
    return orjson.dumps(json_format.MessageToDict(message))


def _drop_non_calls_and_encode_ids(document: object) -> None:
    """Remove entries without a call marker, and convert hexadecimal ids to base64, in place."""
    stack = [document]
    while stack:
        match stack.pop():
            case list(nodes):
                stack += nodes
            case dict(node):
                for name in node.keys() & {"spans", "logRecords"}:
                    node[name] = [
                        e for e in node[name] or () if has_model_call_marker(orjson.dumps(e))
                    ]
                for name in ID_FIELDS:
                    if id := node.get(name):
                        node[name] = base64.b64encode(bytes.fromhex(id)).decode()
                stack += (node[name] for name in node.keys() - {"attributes", "body"})


def index_attributes(pairs: Iterable[KeyValue]) -> Attributes:
    """Return the values of the OTLP key-value `pairs` by key."""
    return {pair.key: pair.value for pair in pairs}


def to_python_value(value: AnyValue | None) -> object:
    """Convert an attribute or a record body to a JSON-compatible value. Bytes become None."""
    if value is None or (kind := value.WhichOneof("value")) in (None, "bytes_value"):
        return None
    if kind == "array_value":
        return [*map(to_python_value, value.array_value.values)]
    if kind == "kvlist_value":
        return {pair.key: to_python_value(pair.value) for pair in value.kvlist_value.values}
    return getattr(value, str(kind))


def to_label_value(value: AnyValue | None) -> str:
    """Return `value` as text truncated to MAX_NAME characters, or "" if it is unset."""
    decoded = to_python_value(value)
    return "" if decoded is None else to_text_or_json(decoded)[:MAX_NAME_LENGTH]


def parse_json_value(value: AnyValue | None) -> object:
    """Return `value`, parsed as JSON if it is a string. Raise ValueError for invalid JSON."""
    decoded = to_python_value(value)
    return orjson.loads(decoded) if isinstance(decoded, str) else decoded


def get_string_value(value: AnyValue | None) -> str:
    """Return the string in `value`, or "" if it holds no string."""
    return "" if value is None else value.string_value
