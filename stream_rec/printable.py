"""Other people's text on a terminal."""


def printable(text: str) -> str:
    """Ids, titles and field names come from the topic, and must not move the cursor or forge a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
