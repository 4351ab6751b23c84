"""Rewrites the tables of docs/settings.md from the declarations: `python -m scripts.settings_page`."""

from tests.support.settings_page import PAGE, page

if __name__ == "__main__":
    PAGE.write_text(page())
