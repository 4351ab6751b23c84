"""All that is held about users: their rows, histories and identity."""
