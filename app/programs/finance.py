"""The arithmetic of a financial analysis, so that no figure in it comes from a model."""

import math
import statistics
from datetime import date as Date
from itertools import accumulate, pairwise

from app.programs.tables import Row, open_table, rows_of, select

YEAR_DAYS = 365.25
RATIOS = {
    "gross_margin": ("gross_profit", "revenue"),
    "operating_margin": ("operating_income", "revenue"),
    "net_margin": ("net_income", "revenue"),
    "return_on_equity": ("net_income", "equity"),
    "return_on_assets": ("net_income", "total_assets"),
    "debt_to_equity": ("total_debt", "equity"),
    "current_ratio": ("current_assets", "current_liabilities"),
    "cash_conversion": ("operating_cash_flow", "net_income"),
}


def measure_prices(source: str, sql: str) -> Row:
    """For each `symbol`, if the query gives any."""
    series: dict[str, dict[Date, float]] = {}
    for row in rows_of(
        select(open_table(source), sql).select("* REPLACE (date::DATE AS date, price::DOUBLE AS price)")
    ):
        if row["date"] and row["price"] is not None:
            prices = series.setdefault(str(row.get("symbol", "prices")), {})
            if prices.setdefault(row["date"], row["price"]) != row["price"] or not row["price"] > 0:
                raise ValueError(f"On {row['date']} there are two prices, or one that is not above zero.")
    if not series or min(map(len, series.values())) < 3:
        raise ValueError("Each series needs at least three prices.")
    return {symbol: _measures(sorted(prices.items())) for symbol, prices in series.items()}


def _measures(series: list[tuple[Date, float]]) -> Row:
    (first, opening), (last, closing), prices = series[0], series[-1], [price for _, price in series]
    years, returns = (last - first).days / YEAR_DAYS, [math.log(after / before) for before, after in pairwise(prices)]
    measures = {
        "total_return": closing / opening - 1,
        "annual_return": (closing / opening) ** (1 / years) - 1 if years >= 0.95 else None,  # less would mislead
        "annual_volatility": statistics.stdev(returns) * math.sqrt(len(returns) / years),
        "max_drawdown": min(price / peak - 1 for price, peak in zip(prices, accumulate(prices, max), strict=True)),
        **{f"mean_of_last_{n}": statistics.fmean(prices[-n:]) for n in (50, 200) if len(prices) >= n},
    }
    span = {"from": first, "to": last, "prices": len(prices), "last": closing, "low": min(prices), "high": max(prices)}
    return span | {name: round(value, 4) for name, value in measures.items() if value is not None}


def measure_statements(source: str, sql: str) -> list[Row]:
    """The query gives a row for each `period`, oldest first. A ratio to a figure that is not above zero is left out."""
    periods, before = [], dict[str, float]()
    for row in rows_of(select(open_table(source), sql)):
        period = row.pop("period", None)
        figures = {name: float(value) for name, value in row.items() if value is not None}
        ratios = {
            name: figures[a] / figures[b] for name, (a, b) in RATIOS.items() if a in figures and figures.get(b, 0) > 0
        }
        for name in ("revenue", "net_income"):
            if name in figures and before.get(name, 0) > 0:
                ratios[f"{name}_growth"] = figures[name] / before[name] - 1
        periods.append({"period": period, **figures, **{name: round(value, 4) for name, value in ratios.items()}})
        before = figures
    return periods
