"""Recognises the framing of other schema registries, so that a rejection can name it."""

from stream_rec_consumers.fields.messages import Message, headers_of

_GLUE = (b"\3\0", b"\3\5")
"""A version, and no compression or zlib. A UUID follows."""
_GLUE_BYTES = 18
_APICURIO = bytes(5)
"""The byte 0, and the upper half of an 8-byte id."""
_APICURIO_BYTES = 9
_APICURIO_HEADERS = {"apicurio.value.globalId", "apicurio.value.contentId"}


def foreign_framing(message: Message) -> str | None:
    """What to tell the user, if the message is framed in a way that is known but not read."""
    body = message.value() or b""
    if body.startswith(_GLUE) and len(body) >= _GLUE_BYTES:
        return "it is framed for AWS Glue Schema Registry, which is not read; only Confluent's framing is"
    long_id = body.startswith(_APICURIO) and any(body[len(_APICURIO) : _APICURIO_BYTES])
    if long_id or _APICURIO_HEADERS & headers_of(message).keys():
        return "it has Apicurio's 8-byte schema id, which is not read; have the producer write Confluent's 4-byte ids"
    return None
