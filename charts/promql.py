"""The short way in which the dashboard and the alerts name our metrics."""

import re

from stream_rec.metrics.catalogue import PREFIX


def expand(query: str, job_matcher: str) -> str:
    """Turns each `@name` or `@name{...}` into a selector of that metric, narrowed to the job."""

    def selector(match: re.Match[str]) -> str:
        return f"{PREFIX}{match[1]}{{{','.join(filter(None, [job_matcher, match[2]]))}}}"

    return re.sub(r"@(\w+)(?:\{(.*?)\})?", selector, query).replace("sum by () ", "sum")
