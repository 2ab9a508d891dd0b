"""The verdict of ``compare`` in plain words."""

from collections.abc import Mapping, Sequence
from typing import Any

from dinodental.errors import some
from dinodental.evaluation.evaluator import ABOUT, VERDICT, Scores
from dinodental.evaluation.proposals import CURE
from dinodental.evaluation.verdict import MIXED, UNDECIDED, UNFAIR, A, B, Key, Win
from dinodental.reporting import tables

MAX_NAMED = 4  # classes that a sentence gives the figures of


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def _figures(entry: Mapping[str, Any]) -> str:
    low, high = entry["interval"]
    return f"B − A = {entry['difference']:+.1f}, 95% interval {low:+.1f} to {high:+.1f}"


def _where(result: Scores, wins: Sequence[Win], model: str) -> str:
    """Where one model wins. A class gets the figures of its last win, which is its sensitivity if that is one."""
    overall: list[str] = []
    by_class: dict[str, str] = {}
    for win in (win for win in wins if win.model == model):
        entry, (measure, _, name) = result[win.group][win.key], win.key.partition("-")
        words = tables.measure_name(win.group, measure)
        if not name:
            overall.append(f"{words} ({_figures(entry)}, {p_text(win.p)})")
            continue
        price = " with more false findings" if win.traded else ""
        by_class[name] = (
            f"{words} {entry[model]:.1f} against {entry[B if model == A else A]:.1f}{price}, {p_text(win.p)}"
        )
    classes = some((f"{name} ({text})" for name, text in by_class.items()), MAX_NAMED)
    return " and ".join(f"on {text}" for text in (*overall, classes) if text)


def _why_unfair(about: Mapping[str, Any]) -> str:
    if models := [model.upper() for model, own in about["own_proposals"].items() if own]:
        return f"labels are proposals of {' and '.join(models)} itself, accepted unchanged, which flatter it. {CURE}"
    return f"the training of {' and '.join(about['unfair'])} saw some of these images or their patients."


def verdict_text(result: Mapping[str, Any], wins: Sequence[Win], headline: Key) -> str:
    about, verdict, scores = result[ABOUT], result[VERDICT], dict(result)
    sample, measure = tables.counted_as(about["units"], about["unit"]), tables.measure_name(*headline)
    entry = result[headline[0]][headline[1]]
    if verdict == UNFAIR:
        return f"The comparison is unfair, and has no winner: {_why_unfair(about)}"
    if verdict == MIXED:
        return f"The result is mixed. A is better {_where(scores, wins, A)}. B is better {_where(scores, wins, B)}."
    if verdict != UNDECIDED:
        untested = f" There are too few examples to tell for {some(about['few'], 6)}." if about["few"] else ""
        return (
            f"{verdict.upper()} is better than {'B' if verdict == A else 'A'} {_where(scores, wins, verdict)}, "
            f"and on no class does it prove worse in these {sample}.{untested}"
        )
    if entry["p"] is None:
        return f"There are too few to tell A and B apart: {tables.counted_as(entry['cases'], 'case')} in {sample}."
    trades = (f" {m.upper()} finds more {_where(scores, wins, m)}." for m in dict.fromkeys(w.model for w in wins))
    return (
        f"These {sample} cannot tell A and B apart on {measure} ({_figures(entry)}) or on any class, "
        f"once the number of tests is allowed for.{''.join(trades)}"
    )
