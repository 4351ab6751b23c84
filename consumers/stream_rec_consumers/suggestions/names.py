"""What the names of fields and of event types say about their meaning."""

import re
from functools import lru_cache

_ID = "(id|key|uuid|guid|no|nr|num|number|code|idx|index|hash)"
_USERS = "(user|customer|cust|member|reviewer|buyer|shopper|reader|listener|viewer|player|subscriber|student)s?"
_ITEMS = (
    "((line)?item|product|prod|goods|article|movie|film|video|content|track|song|listing|book|game|news|story|post"
    "|recipe|course|business|hotel|restaurant|job|anime|episode|doc|document)s?"
)
_WHEN = "(time|timestamp|ts|date|datetime)(utc|ms|millis|micros)?"
_ACTS = "(event|action|behaviou?r|interaction|activity|feedback|engagement|reaction)s?"

CERTAIN, ANONYMOUS, SESSION = 10, 6, 4
"""The scores of a name that leaves no doubt, of the id that a visitor has before logging in, and of a session's."""

# A pattern is tried on a path's last words, joined. One that ends in $ must take in all of the field's own name.
_SCORES = {
    "user": {
        "distinctid$": CERTAIN + 1,
        f"{_USERS}{_ID}|uid": CERTAIN,
        f"(person|profile|account|actor){_ID}|({_USERS}|visitor)$|{_USERS}(name|email)": 8,
        "entityid$|email(address)?": 7,
        f"(visitor|anon(ymous)?|device|cookie|client|browser|pseudo){_ID}": ANONYMOUS,
        f"(session|visit){_ID}?": SESSION,
        f"(order|invoice|basket|transaction){_ID}": 2,
    },
    "item": {
        f"{_ITEMS}{_ID}|targetentityid|iid": CERTAIN,
        f"sku{_ID}?|asin|isbn|stockcode|aid$": 9,
        f"{_ITEMS}$|(variant|offer|artist|album|page|target|object|asset|media|app|ad){_ID}|ean|upc|gtin": 7,
        f"({_ITEMS}|artist)(name|title|url|slug|handle)": 4,
        "(page)?(url|path|pathname|slug)$|page$": 2,
    },
    "time": {
        f"({_ACTS}|occurred)?{_WHEN}$|(occurred|happened)(at|on)": CERTAIN,
        f"(created?|sent)(at|on|{_WHEN})": 9,
        f"{_WHEN}|at|on|when$": 7,
    },
    "type": {f"{_ACTS}(type|name|kind)?$|verb$": CERTAIN, f"{_ACTS}|type|kind": 5},
    "flag": {"(is|has|was)?(click|clicked|clk|liked|purchased|bought|watched)$|label$": CERTAIN},
    "negative": {
        "quantity|qty|units$|(order|financial|payment|purchase|transaction|booking)(status|state)$": CERTAIN,
        "(rating|vote|amount|total|revenue|status|state)$|(is|was)?(returned|refunded|cancell?ed)(at|on)?$": 5,
    },
    "clicked": {"(is|has|was)?(click|clicked|clk)$": CERTAIN},
    "order": {f"(order|invoice|transaction|receipt){_ID}|invoice$": CERTAIN},
    "price": {f"(unit|{_ITEMS})?price$": CERTAIN},
    "quantity": {"quantity|qty|units$": CERTAIN},
    "request": {"(request|rec|recommendation)id$": CERTAIN},
    "position": {"(position|pos|rank|slot)$": CERTAIN},
    "description": {f"({_ITEMS})?(description|desc)$": CERTAIN, "(summary|abstract|overview|bodyhtml)$": 8},
    "attribute": {"(property|attribute|value|price|brand|country|parent(id)?)$": CERTAIN},
    "rating": {"rating|stars$|score$|overall$": CERTAIN},
    "event_id": {"(event|insert|message)(id|uuid)$": CERTAIN, "uuid$": 5},
    "anonymous": {"(anon(ymous)?(distinct)?|previous)id$": CERTAIN},
    "deleted": {"(is)?(hidden|deleted)$": CERTAIN},
    "own_id": {"(id|entityid|key|handle|code)$": 5},
    "title": {f"({_ITEMS})?title|{_ITEMS}name": CERTAIN, "(name|headline)$": 8},
    "categories": {
        f"(categor(y|ies)|genres?|tags?|labels|class|topics?|section|department)(name|code|l?\\d|{_ID})?": 8
    },
    "available": {"(is)?(available|instock)$|availability$": CERTAIN, "(stock|inventory)(qty|quantity|count)?$": 5},
}
_NEVER = {
    "negative": f"{_USERS}|person|traits|set|context|account|subscription|plan|stock|inventory",
    "time": rf"birth\w*|dob|releas\w*|publish\w*|expir\w*|signup|regist\w*|join\w*|since|launch\w*|{_USERS}",
    "type": "status|state|page|screen|source|device|platform|category|role|placement|referrer|title|tags?|genres?",
}

_UNWANTED = (
    r"un(lik|fav|follow|star|sav|subscrib|bookmark|watch|read|set)\w*|dis(lik|miss|card)\w*|(remov|delet|return|refund"
    r"|cancel|skip|reject|declin|fail|abandon|report|block|impress|expos|display)\w*|\w*down(vote)?|hide|hidden|hated?"
    r"|not|non|negative|error|shown|served|stop\w*|paused?|closed?|updated?|shipped|delivered|fulfilled|chargeback"
)
_CLICKS = r"\w*click\w*|clk|tap(ped)?|select\w*"
_VIEWS = r"\w*view(s|ed)?|open(ed)?|play(s|ed)?|watch(ed)?|read|listen(ed)?|visit(ed)?|details?|rated?|rating|pv"
_OF_MANY_ITEMS = r"list|search|results|promo\w*|category|collection|recommend\w*|carousel|cart|basket|wishlist|orders?"
_AGAINST_OR_SHOWN = {
    "return": "(return|refund)(s|ed)?",
    "dislike": "disliked?|downvoted?",
    "shown": "impressions?|shown",
}
_WEIGHTS = {
    3: r"purchas\w*|buy|bought|order(s|ed)?|transactions?|book(ed|ing)|conversion|rent(ed)?",
    2: r"add(ed)?to\w+|carts?|basket|bag|checkout|like[sd]?|loved?|fav\w*|wish\w*|watchlist|star(red)?|bookmark\w*"
    r"|saved?|shared?|follow(ed)?|(thumbs?)?up(vote)?|download(ed)?|comment(ed)?|review(ed)?|collect",
    1: f"{_CLICKS}|{_VIEWS}",
}


@lru_cache(4096)
def words_of(name: str) -> tuple[str, ...]:
    """Splits at punctuation and at capitals, and leaves out a declared type, as in `user_id:token`."""
    name = re.sub(r":(token|float)(_seq)?\b", "", name)
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def name_score(path: str, setting: str) -> float:
    """How well a field's name fits a setting: about CERTAIN at best, 0 if it says nothing, negative if it is unfit."""
    words, own = words_of(path), len(words_of(path.rpartition(".")[2]))
    near = words if setting == "negative" else words[-max(own, 2) :]  # a user's status is not the event's
    if setting in _NEVER and _has(near, _NEVER[setting]) and not _has(words[-1:], _ACTS):
        return -1
    scores = [0.0]
    for pattern, score in _SCORES[setting].items():
        for count in range(1, min(len(words), own + 1) + 1):
            spare = max(own - count, 0)
            if re.fullmatch(pattern.replace("$", "(?!)") if spare else pattern, "".join(words[-count:])):
                # `lines[].id` may be the line's own, so a bare `id` counts for a little less than `product_id`.
                scores.append(max(score - spare - (words[-own:] == ("id",) and count > own) / 2, 1))
    return max(scores)


def is_named_as_id(path: str) -> bool:
    return bool(re.search(f"({_ID}|phone)$", "".join(words_of(path)[-1:])))


def type_weight(name: str) -> int | None:
    """Judges an event type by its words: a weight, 0 if it shows no interest in an item, or None if they do not say."""
    words = words_of(name)
    if _has(words, _UNWANTED) or (_has(words, _OF_MANY_ITEMS) and _has(words, "view(s|ed)?")):
        return 0
    return next((weight for weight, pattern in _WEIGHTS.items() if _has(words, pattern)), None)


def type_meaning(name: str) -> int | str | None:
    """Like `type_weight`, but names the type of what is no view."""
    words = words_of(name)
    if _has(words, r"un\w+|not|non|(cancel|fail|partial)\w*|error"):
        return type_weight(name)
    if _has(words, "cart|basket|bag") and _has(words, r"(remov|delet)\w*"):
        return "cart_removal"
    for meaning, pattern in _AGAINST_OR_SHOWN.items():
        if _has(words, pattern) and not _has(words, rf"{_CLICKS}|page|policy|banner|ads?|promo\w*"):
            return meaning
    weight = type_weight(name)
    is_cart = _has(words, "(add(ed)?to)?(carts?|basket|bag)")
    return "purchase" if weight == max(_WEIGHTS) else "cart" if weight and is_cart else weight


def _has(words: tuple[str, ...], pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)
