"""One query with its rules, and what a caller may add to them."""

from typing import Any

from stream_rec.engine.queries import Queries
from stream_rec.errors import InputError
from stream_rec.events.columns import refuse_single_value
from stream_rec.ranking.answer import Answer
from stream_rec.settings.placements import RuleSettings
from stream_rec.settings.queries import INPUTS, LIST_QUERIES, PLACEMENT_INPUTS, ListQuery


class Placement:
    def __init__(self, name: str, settings: RuleSettings) -> None:
        self.name, self.settings = name, settings
        self._options = settings.options()
        self._query = LIST_QUERIES[settings.query]

    def answer(self, queries: Queries, **request: Any) -> Answer:
        """Takes the keys of PLACEMENT_INPUTS. An input that the query has no use for is ignored."""
        arguments = self._with_rules({name: value for name, value in request.items() if value is not None})
        if "item" in arguments:
            arguments.setdefault("cart", [arguments["item"]])
        query = self._query
        if query.required and query.required not in arguments:
            query = LIST_QUERIES[arguments.pop("fallback", query.name)]
        if query.required and query.required not in arguments:
            raise InputError(f"placement {self.name} needs `{self._query.required}`")
        answer: Answer = query.ask(queries, _taken_by(query, arguments))
        return answer

    def _with_rules(self, request: dict[str, Any]) -> dict[str, Any]:
        """Joins the request to the rules. A caller can narrow them, and never widen them."""
        rules = self._options
        for name in request:
            if name not in PLACEMENT_INPUTS:
                raise InputError(f"a placement takes no `{name}` from its caller, only {', '.join(PLACEMENT_INPUTS)}")
            if name in ("allow", "categories") and name in rules:
                raise InputError(f"placement {self.name} sets `{name}` itself")
        if request.get("explain") and rules.get("explain") is False:
            raise InputError(f"placement {self.name} does not allow `explain`")
        arguments = rules | request
        if "deny" in rules and "deny" in request:
            refuse_single_value(request["deny"], "deny")
            arguments["deny"] = [*rules["deny"], *request["deny"]]
        if "params" in rules and "params" in request:
            arguments["params"] = {**rules["params"], **request["params"]}
        return arguments


def _taken_by(query: ListQuery, arguments: dict[str, Any]) -> dict[str, Any]:
    inputs = query.inputs
    return {name: value for name, value in arguments.items() if name in inputs or name not in INPUTS}
