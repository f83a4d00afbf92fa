"""The report's first screen: each answer in plain words, beside whether to trust it."""

import pandas as pd

from fx_pipeline.evaluation.verdict import MIN_WEEKS
from fx_pipeline.portfolio import performance, value_at_risk
from fx_pipeline.portfolio.optimiser import limits_in_words
from fx_pipeline.report.material import Material
from fx_pipeline.report.page import Answer, Brief, Trust
from fx_pipeline.words import counted

_NAMED = 3
"""How many currencies a sentence names."""
_WORTH_NAMING = 0.005
"""A weight, or a change in one."""
_LEAST_SHIFT = 1e-5
"""The least change in an expected return that is given as a cause: the last digit shown."""
_COVERAGE_OFF = 0.03
"""The 95% ranges are trusted if the middle currency's share of outcomes is within this of 95%."""
_MEANS = "Do its means add anything? "


def _untested(weeks: int, what: str) -> Trust:
    reason = f"{counted(weeks, 'week')} scored, and {MIN_WEEKS} are needed."
    return Trust(None, f"{what} not tested yet.", f"{reason} `fx-pipeline backtest` scores more.")


def _forecast(m: Material) -> Answer:
    rows = m.now.rows.dropna(subset="mean")
    ranges = {name: f"{row.q025:+z.1%} and {row.q975:+z.1%}" for name, row in rows.iterrows()}
    widest, calmest, most = rows["sd"].idxmax(), rows["sd"].idxmin(), rows["mean"].abs().idxmax()
    text = (
        f"19 times in 20, {widest} returns between {ranges[widest]} against {m.now.forecast.base}"
    )
    if len(rows) > 1:
        text += f". That is the widest range, and {calmest} has the narrowest, {ranges[calmest]}"
    text += "."
    if rows["mean"].any():
        text += f" The largest expected move is {most}'s, {rows['mean'][most]:+z.2%}."
    weeks = m.own("scores")["week"].nunique()
    if weeks < MIN_WEEKS:
        return Answer("What is forecast", text, [_untested(weeks, "It is")])
    own = m.own("score_summary").query("period == 'all' and currency != 'all'")
    inside = own.set_index("currency")["inside_95"]
    off = inside.median() - 0.95
    holds = bool(abs(off) <= _COVERAGE_OFF)
    held = Trust(
        holds,
        "The ranges have held."
        if holds
        else f"The ranges have been too {'wide' if off > 0 else 'narrow'}.",
        f"Over {weeks} weeks, {inside.median():.0%} of the middle currency's returns fell inside "
        f"them; the extremes are {inside.min():.0%} for {inside.idxmin()} and {inside.max():.0%} "
        f"for {inside.idxmax()}.",
    )
    has_skill = bool(m.own("verdicts")["means_have_skill"].any())
    reason = "".join(
        line.removeprefix(_MEANS) for line in m.notes["skill"] if line.startswith(_MEANS)
    )
    means = (
        "The expected returns have shown skill."
        if has_skill
        else "Do not rely on the expected returns."
    )
    return Answer("What is forecast", text, [held, Trust(has_skill, means, reason)])


def _side(name: str, weights: pd.Series) -> list[str]:
    largest = weights[weights >= _WORTH_NAMING].sort_values(ascending=False)
    named = ", ".join(f"{currency} {weight:.0%}" for currency, weight in largest[:_NAMED].items())
    more = f" and {len(largest) - _NAMED} more" * (len(largest) > _NAMED)
    return [f"{name} {named}{more}."] if named else []


def _holdings(m: Material) -> Answer:
    weights, book = m.now.book["weight"], m.own("portfolio_returns")
    sides = [*_side("Long", weights), *_side("Short", -weights)] or ["Next to nothing."]
    whose = f". They are the backtest's: none against {m.base} were published this week"
    whose = ", as published" if m.now.is_published else whose
    text = f"{' '.join(sides)} These are shares of net asset value against {m.base}{whose}."
    trust = [_untested(len(book), "It is")]
    if len(book) >= MIN_WEEKS:
        net, error = performance.annual_net(book)
        verdict = (
            "lost money" if net < 0 else "made money" if net > 2 * error else "shown no sure gain"
        )
        reason = (
            f"Its backtest returned {net:+z.1%} a year after costs over {len(book)} weeks, with a "
            f"standard error of {error:.1%}."
        )
        holds = False if net < 0 else True if net > 2 * error and m.funded else None
        trust = [Trust(holds, f"This strategy has {verdict}.", reason)]
    if not m.is_advice:
        why = "See the warning above." if m.funded else "Spot returns leave out interest."
        trust.append(Trust(False, "An illustration, not advice.", why))
    return Answer("What to hold", text, trust)


def _move(m: Material, currency: str) -> str:
    """How a currency's expected return has changed, and the factor most behind that."""
    assert m.before is not None
    then, now = (1e4 * stance.rows["mean"][currency] for stance in (m.before, m.now))
    parts = m.now.parts.sub(m.before.parts, fill_value=0).reindex([currency]).iloc[0].fillna(0)
    cause = f", mostly through {(parts * (now - then)).idxmax()}" if parts.any() else ""
    return f"went from {then:+z.1f} to {now:+z.1f} basis points{cause}"


def _trades(m: Material, shifts: pd.Series) -> list[str]:
    """The largest changes in the weights, and their causes. `shifts` are those in the means."""
    assert m.before is not None
    then, now = m.before.book["weight"].align(m.now.book["weight"], fill_value=0)
    change, lines = (now - then).sort_values(key=abs, ascending=False), []
    for name, step in change[change.abs() >= _WORTH_NAMING][:2].items():
        why = "through its risk, the other currencies or a limit"
        if name not in shifts:
            why = "as it is forecast in only one of the two weeks"
        elif shifts[name] * step > 0 and abs(shifts[name]) >= _LEAST_SHIFT:
            why = f"as its expected return {_move(m, str(name))}"
        lines.append(f"{name} goes from {then[name]:+z.0%} to {now[name]:+z.0%}, {why}.")
    return lines or ["The weights have hardly moved."]


def _changes(m: Material) -> Answer:
    if m.before is None:
        return Answer("What changed", "There is no forecast from the week before.", [])
    shifts = (m.now.rows["mean"] - m.before.rows["mean"]).dropna()
    if m.now.is_published == m.before.is_published:
        lines = _trades(m, shifts)
    else:
        lines = [
            f"{'Last' if m.now.is_published else 'This'} week has no published weights to compare."
        ]
        lines += [f"{c}'s expected return {_move(m, c)}." for c in shifts.abs().nlargest(1).index]
    wider = (m.now.rows["sd"] / m.before.rows["sd"]).median() - 1
    if abs(wider) >= 0.005:
        lines.append(f"The ranges are {abs(wider):.0%} {'wider' if wider > 0 else 'narrower'}.")
    last = m.before.rows.assign(outcome=m.outcome).dropna(subset=["outcome", "mean"])
    outside = ", ".join(last.index[~last["outcome"].between(last["q025"], last["q975"])])
    verdict = f"Last week {outside} left the range." if outside else "Last week kept to its ranges."
    trust = [Trust(None, verdict, " ".join(m.notes["last_week"]))] if len(last) else []
    return Answer("What changed", " ".join(lines), trust)


def _var_trust(book: pd.DataFrame) -> Trust:
    if (weeks := len(value_at_risk.held(book))) < MIN_WEEKS:
        return _untested(weeks, "The VaR is")
    count, expected, _ = value_at_risk.breaches(book, "value_at_risk")
    rare, rarely, _ = value_at_risk.breaches(book, "value_at_risk_99")
    holds, how = performance.var_verdict(book)
    return Trust(
        holds,
        f"The VaR {how}.",
        f"In the backtest it was breached in {count} of {weeks} weeks, against {expected:.1f} "
        f"expected. The 99% VaR was breached in {rare}, against {rarely:.1f}.",
    )


def _risk(m: Material) -> Answer:
    weights = m.now.book["weight"]
    lines = [f"These weights are {weights.abs().sum():.0%} gross and {weights.sum():+z.0%} net."]
    if m.risk:
        lines.append(
            f"A usual week moves them by {m.risk['volatility']:.2%}. One week in 20 they lose "
            f"more than {m.risk['var']:.2%}, the value at risk (VaR), and then {m.risk['es']:.2%} "
            "on average."
        )
    lines += limits_in_words(m.now.book.reset_index())
    return Answer("Its risk", " ".join(lines), [_var_trust(m.own("portfolio_returns"))])


def brief(m: Material) -> Brief:
    """What is forecast, what to hold, what changed, and the risk of that and of the user's book."""
    answers = [_forecast(m), _holdings(m), _changes(m), _risk(m)]
    if own := m.notes["book_summary"]:
        record = [Trust(None, "Its VaR in past weeks:", " ".join(m.notes["book_record"]))]
        answers.append(
            Answer("Your own book", " ".join(own), record * bool(m.notes["book_record"]))
        )
    subtitle = f"Made by the model {m.model} from the close of {m.now.week:%Y-%m-%d}."
    return Brief(subtitle, m.notes["alerts"], answers)
