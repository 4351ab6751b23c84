import re
import subprocess
import sys
from collections import Counter

import pytest

from stream_rec import InputError, Placements, Recommender
from tests.support.library import clubs, names
from tests.support.outcomes import request_id

USERS = range(4000)


@pytest.fixture(scope="module")
def model():
    return clubs(Recommender())


def home(experiment=None, **shares):
    variants = {name: {"share": share} for name, share in shares.items()}
    return Placements({"home": {"experiment": experiment, "variants": variants}})


def variants_of(placements):
    return [request_id(placements, "home", user).split(".")[1] for user in USERS]


def run_of(placements):
    return request_id(placements, "home", 1).split(".")[2][:8]


def test_every_answer_has_its_own_request_id_which_holds_no_user(model):
    placements = Placements({"p" * 32: {"variants": {"a" * 32: {}, "b" * 32: {}}}})
    answers = [model.recommend("ann"), model.trending(), model.similar("0-1"), model.rank(["0-1"], "ann")]
    answers += [*model.recommend_many(["ann", "ann"]), placements.answer(model, "p" * 32, user="ann")]
    ids = [answer.request_id for answer in answers]
    assert ids == [answer.request_id for answer in answers] and len(set(ids)) == len(ids)
    assert all(re.fullmatch(r"[\w.-]{,100}", each) and "ann" not in each for each in ids)


def test_users_are_split_by_the_shares_and_alike_in_another_process():
    ours = variants_of(home(a=70, b=20, c=10))
    assert [count / len(USERS) for _, count in sorted(Counter(ours).items())] == pytest.approx(
        [0.7, 0.2, 0.1], abs=0.03
    )
    script = "import tests.experiments.test_variants as t; print(*t.variants_of(t.home(c=0.1, a=0.7, b=None)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ours


def test_a_larger_share_keeps_its_users_and_a_new_name_splits_anew_and_both_count_from_zero():
    small, large, renamed = home(a=0.9, b=0.1), home(a=0.5, b=0.5), home("again", a=0.5, b=0.5)
    assert ("b", "a") not in zip(variants_of(small), variants_of(large), strict=True)
    assert min(Counter(zip(variants_of(large), variants_of(renamed), strict=True)).values()) > 900
    assert len({run_of(small), run_of(large), run_of(renamed)}) == 3


def test_a_variant_changes_only_the_keys_that_it_sets_and_a_holdout_gives_no_items(model):
    variants = {"ours": {}, "hot": {"query": "trending", "k": 2}, "own": {"holdout": True}}
    placements = Placements({"home": {"k": 3, "deny": ["0-1"], "variants": variants}})
    answers = {user: placements.answer(model, "home", user=user) for user in range(30)}
    assert {answer.variant for answer in answers.values()} == set(variants)
    for user, answer in answers.items():
        lists = {"ours": model.recommend(user, 3, deny=["0-1"]), "hot": model.trending(2, user=user, deny=["0-1"])}
        assert names(answer) == names(lists.get(answer.variant, []))
        assert answer.holdout == (answer.variant == "own") and answer.request_id.startswith(f"home.{answer.variant}.")


def test_previews_and_visitors_with_no_id_are_outside_the_experiment(model):
    placements = Placements({"home": {"control": "b", "variants": {"a": {}, "b": {}, "paused": {"share": 0}}}})
    requests = [{}, {"user": ""}, {"user": "undefined"}, {"user": 1, "variant": "paused"}]
    answers = [placements.answer(model, "home", **request) for request in requests]
    assert [answer.variant for answer in answers] == ["b", "b", "b", "paused"]
    assert all(answer and answer.request_id.startswith("home..") for answer in answers)
    with pytest.raises(InputError, match="no variant 'c'; it has a, b, paused"):
        placements.answer(model, "home", variant="c")


def test_a_variant_with_all_the_users_is_no_experiment(model):
    answer = home(a=0, b=100).answer(model, "home", user=1)
    assert answer.variant == "b" and answer.request_id.startswith("home..")


@pytest.mark.parametrize(
    ("placement", "complaint"),
    [
        ({"variants": {"a": {"share": 0.5}, "b": {"share": 0.4}}}, "add up to 0.9"),
        ({"variants": {"a": {"share": 100}, "b": {}}}, "leave some"),
        ({"variants": {"a": {"share": 0.0001}, "b": {}}}, "at least 0.1%"),
        ({"variants": {"a": {"share": float("nan")}, "b": {}}}, "variants.a.share"),
        ({"variants": {"a": {}, "b": {}}, "control": "c"}, "one of the variants: a, b"),
        ({"variants": {"a": {}, "b": {}, "c": {"share": 0}}, "control": "c"}, "nothing to compare"),
        ({"variants": {"a.b": {}}}, "pattern"),
        ({"variants": {"a": {"shar": 1}}}, "unknown setting"),
        ({"variants": {f"v{number}": {} for number in range(17)}}, "at most 16"),
    ],
)
def test_senseless_variants_are_refused(placement, complaint):
    with pytest.raises(InputError, match=complaint):
        Placements({"home": placement})
