"""Sources of events and the message formats they carry."""
