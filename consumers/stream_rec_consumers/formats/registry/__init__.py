"""Avro, Protobuf and JSON Schema messages, which a Schema Registry describes."""
