"""Turns intervals into a verdict, and that into plain words."""

from stream_rec.experiments.schema import Lift, Lifts, Rates, Split, VariantReport, VariantVerdict, Verdict
from stream_rec.experiments.statistics import METRICS

NEGLIGIBLE = 0.02
WORDS = dict(zip(METRICS, ("click-through", "conversion", "revenue per user"), strict=True))
NO_EXPERIMENT: tuple[Verdict, None, str] = "no experiment", None, "These lists were shown outside any experiment."


def judge_variant(rates: Rates, lifts: Lifts) -> VariantVerdict:
    clear = _clear(lifts).values()
    if clear:
        gains = sum(lift.low > 0 for lift in clear)
        return "better" if gains == len(clear) else "mixed" if gains else "worse"
    measured = [lifts[metric] for metric in METRICS if rates[metric] is not None]
    is_small = all(lift and lift.low > -NEGLIGIBLE and lift.high < NEGLIGIBLE for lift in measured)
    return "no difference" if measured and is_small else "too early"


def judge(variants: list[VariantReport], split: Split) -> tuple[Verdict, str | None, str]:
    """Gives an experiment's verdict, winner and summary. The control is first, if it has been shown."""
    if not split.ok:
        return "split mismatch", None, _mismatch(variants)
    control, *others = variants
    verdicts = {variant.verdict for variant in others}
    if control.verdict != "control" or not others:
        return "too early", None, "Too early: not every variant has been shown yet."
    summary = " ".join(_sentence(variant, control.variant) for variant in others)
    if "better" in verdicts:
        return "winner", max((each for each in others if each.verdict == "better"), key=_merit).variant, summary
    if verdicts == {"worse"}:
        return "winner", control.variant, summary
    return (
        "too early" if "too early" in verdicts else "mixed" if "mixed" in verdicts else "no difference",
        None,
        summary,
    )


def in_words(lift: Lift) -> str:
    return f"{lift.estimate:+.1%} ({lift.low:+.1%} to {lift.high:+.1%})"


def _clear(lifts: Lifts) -> dict[str, Lift]:
    return {metric: lift for metric, lift in lifts.items() if lift and not lift.low <= 0 <= lift.high}


def _merit(variant: VariantReport) -> list[float]:
    """Orders better variants by their sure gain: in revenue, then in conversion, then in click-through."""
    clear = _clear(variant.lifts)
    return [clear[metric].low if metric in clear else 0 for metric in reversed(METRICS)]


def _sentence(variant: VariantReport, control: str) -> str:
    name, clear = variant.variant, _clear(variant.lifts)
    if variant.verdict == "too early":
        return f"Too early to tell {name} from {control}."
    if variant.verdict == "no difference":
        return f"{name} is within {NEGLIGIBLE:.0%} of {control}."
    verb = {"better": "beats", "worse": "loses to"}.get(variant.verdict, "gains and loses against")
    found = ", ".join(f"{WORDS[metric]} {in_words(lift)}" for metric, lift in clear.items())
    still_open = [WORDS[metric] for metric in METRICS if metric not in clear and variant.rates[metric] is not None]
    caveat = f" No clear difference in {' or '.join(still_open)}." if still_open else ""
    return f"{name} {verb} {control}: {found}.{caveat}"


def _mismatch(variants: list[VariantReport]) -> str:
    users, missing = sum(each.users for each in variants), 1 - sum(each.share for each in variants)
    found = [f"{each.variant} has {each.users / users:.1%} for a share of {each.share:.1%}" for each in variants]
    if missing > 1e-9:
        found.append(f"variants with {missing:.1%} were never logged")
    return (
        f"The users do not match the shares, so no result can be trusted: {', '.join(found)}. Check that the site logs "
        "every variant's lists alike, a holdout's too, under the user id that it asked with."
    )
