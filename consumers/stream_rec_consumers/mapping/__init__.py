"""Turning the fields of messages into events."""
