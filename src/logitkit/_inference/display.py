"""A summary as text and as HTML."""

import html
import math
from typing import TYPE_CHECKING, Any

from logitkit import _words
from logitkit._inference.estimates import DEPENDENT, SEPARATED

if TYPE_CHECKING:
    from logitkit._inference.summary import Summary

_NOTES = {
    DEPENDENT: "dependent: the term is constant, or a combination of earlier ones. It is left out, "
    "and those carry its effect.",
    SEPARATED: "separated: the term predicts some rows perfectly, alone or with others, so it has "
    "no finite estimate. Firth's method gives one.",
}
_RATIOS = ("odds_ratio", "odds_ratio_lower", "odds_ratio_upper")
_COLUMNS = ("coef", "std_error", "z", "p_value", "lower", "upper", *_RATIOS)


def _p_value(p: float) -> str:
    return "<1e-300" if p < 1e-300 else f"{p:.3g}"


def _heading(summary: "Summary") -> list[str]:
    firth = summary.penalised_log_likelihood is not None
    errors = f"{summary.errors} errors"
    errors += f" ({summary.n_clusters:,} clusters)" if summary.n_clusters else ""
    method = "Wald intervals and p-values"
    if summary.intervals == "profile":
        method = f"profile intervals, {'penalised ' * firth}likelihood-ratio p-values"
    title = "Firth's logistic regression" if firth else "Logistic regression"
    return [f"{title} on {_words.counted(summary.n_rows, 'row')}: {errors}, {method}"]


def _tables(summary: "Summary") -> dict[str, list[list[str]]]:
    """By caption, each with its heading."""
    columns, tables = summary.to_dict(), dict[str, list[list[str]]]()
    low, high = (f"{50 + side * 50 * summary.level:g}%" for side in (-1, 1))
    titles = ["term", "coef", "std error", "z", "p", low, high, "odds ratio", low, high]
    forms: dict[str, Any] = {"z": "{:.2f}".format, "p_value": _p_value}
    forms |= dict.fromkeys(_RATIOS, "{:.4g}".format)
    for at, (event, term) in enumerate(zip(columns["event"], columns["term"], strict=True)):
        cells = [forms.get(name, "{:.6g}".format)(columns[name][at]) for name in _COLUMNS]
        if status := columns["status"][at]:
            cells = [status] + [""] * (len(cells) - 1)
        caption = f"Log-odds of the event {event!r} against {summary.reference_class!r}"
        tables.setdefault(caption, [titles]).append([term, *cells])
    tests = [("all terms", summary.model_test), *summary.factor_tests.items()]
    tables[f"Tests of no effect, by {summary.model_test.kind}"] = [
        ["terms", "chi-squared", "df", "p"],
        *([name, f"{t.statistic:.6g}", str(t.df), _p_value(t.p_value)] for name, t in tests),
    ]
    return tables


def _footing(summary: "Summary") -> list[str]:
    measures = {
        "log-likelihood": summary.log_likelihood,
        "penalised": summary.penalised_log_likelihood,
        "null": summary.null_log_likelihood,
        "AIC": summary.aic,
        "BIC": summary.bic,
    }
    shown = [
        f"{name} {v + 0:.4f}" for name, v in measures.items() if v is not None and not math.isnan(v)
    ]
    lines = [", ".join([*shown, f"McFadden's pseudo-R2 {summary.pseudo_r2:.4f}"])]
    if any(
        math.isnan(test.p_value) for test in (summary.model_test, *summary.factor_tests.values())
    ):
        lines.append(
            "nan: the test has no free term, a separated one, or more terms than clusters."
        )
    return lines + [note for status, note in _NOTES.items() if (summary.status == status).any()]


def as_text(summary: "Summary") -> str:
    tables = [[caption, *_words.aligned(rows)] for caption, rows in _tables(summary).items()]
    return "\n\n".join(map("\n".join, [_heading(summary), *tables, _footing(summary)]))


def as_html(summary: "Summary") -> str:
    def tagged(tag: str, texts: list[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    parts = [tagged("p", _heading(summary))]
    for caption, (titles, *rows) in _tables(summary).items():
        body = "".join(f"<tr>{tagged('th', row[:1])}{tagged('td', row[1:])}</tr>" for row in rows)
        head = f"{tagged('caption', [caption])}<thead><tr>{tagged('th', titles)}</tr></thead>"
        parts.append(f"<table>{head}<tbody>{body}</tbody></table>")
    # The classes keep a notebook from reading the text between two dollar signs as mathematics.
    content = "".join([*parts, tagged("p", _footing(summary))])
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'
