"""Clicks as Avro messages in the Schema Registry's framing."""

import io

import fastavro

AVRO = {
    "type": "record",
    "name": "Click",
    "fields": [
        {"name": "user_id", "type": "string"},
        {"name": "item_id", "type": "string"},
        {"name": "timestamp", "type": "long"},
        {"name": "event_type", "type": ["null", "string"]},
    ],
}
PARSED_AVRO = fastavro.parse_schema(AVRO)


def avro(user: str, item: str, when: int) -> bytes:
    """With the Schema Registry's id 1."""
    body = io.BytesIO()
    fastavro.schemaless_writer(
        body, PARSED_AVRO, {"user_id": user, "item_id": item, "timestamp": when, "event_type": "view"}
    )
    return b"\0\0\0\0\1" + body.getvalue()
