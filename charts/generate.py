"""`python -m charts.generate` writes the files that follow from the settings, the metrics and their thresholds."""

import json
from pathlib import Path

from charts.alerts import rules
from charts.dashboard import dashboard
from charts.schema import values_schema
from stream_rec.metrics.catalogue import PREFIX, QUESTIONS

ROOT = Path(__file__).resolve().parents[1]
TABLES_FOLLOW = "<!-- Written by `python -m charts.generate` from stream_rec/metrics/catalogue.py. -->\n"


def _metric_tables() -> str:
    lines = []
    for question, metrics in QUESTIONS.items():
        lines += ["", f"## {question}", "", "| metric | type | labels | meaning |", "|---|---|---|---|"]
        lines += [f"| `{PREFIX}{m.name}` | {m.kind} | {', '.join(m.labels)} | {m.help} |" for m in metrics]
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    page = ROOT / "docs/metrics.md"
    return {
        ROOT / "charts/stream-rec/files/alerts.yaml": rules(),
        ROOT / "charts/stream-rec/files/dashboard.json": json.dumps(dashboard(), indent=2) + "\n",
        ROOT / "charts/stream-rec/values.schema.json": json.dumps(values_schema(), indent=2) + "\n",
        page: page.read_text().partition(TABLES_FOLLOW)[0] + TABLES_FOLLOW + _metric_tables(),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
