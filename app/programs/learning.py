"""Trains, evaluates and exports a model for a table. The split is seeded, so each step sees the same one."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import sklearn
from sklearn import dummy, ensemble, linear_model, metrics
from sklearn.feature_extraction import DictVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from app.programs.tables import Row, column, open_table, rows_of

SEED, FOLDS, FEWEST, MOST_VALUES = 0, 5, 25, 200
ESTIMATORS = {
    "classification": {
        "baseline": dummy.DummyClassifier,
        "linear": lambda: linear_model.LogisticRegression(max_iter=1000),
        "forest": lambda: ensemble.RandomForestClassifier(min_samples_leaf=2, random_state=SEED),
        "boosting": lambda: ensemble.HistGradientBoostingClassifier(random_state=SEED),
    },
    "regression": {
        "baseline": dummy.DummyRegressor,
        "linear": linear_model.Ridge,
        "forest": lambda: ensemble.RandomForestRegressor(min_samples_leaf=2, random_state=SEED),
        "boosting": lambda: ensemble.HistGradientBoostingRegressor(random_state=SEED),
    },
}
METRICS = {"classification": ("balanced_accuracy", "accuracy"), "regression": ("r2", "neg_mean_absolute_error")}


class Split(NamedTuple):
    train: list[Row]
    test: list[Row]
    train_labels: list[Any]
    test_labels: list[Any]


def _split(source: str, target: str, features: list[str], kind: str) -> Split:
    if target in features:
        raise ValueError(f"'{target}' can't be both the target and a feature.")
    db = open_table(source)
    label, chosen = column(db, target), ", ".join(column(db, name) for name in dict.fromkeys(features))
    cast = "DOUBLE" if kind == "regression" else "VARCHAR"
    rows = rows_of(db.sql(f"SELECT {chosen}, {label}::{cast} AS {label} FROM source WHERE {label} IS NOT NULL"))
    labels = [row.pop(target) for row in rows]
    rows = [{name: _feature(value) for name, value in row.items()} for row in rows]
    if len(rows) < FEWEST:
        raise ValueError(f"Only {len(rows)} rows have a '{target}', and it takes {FEWEST} to train and test.")
    for name, values in ({name: [row[name] for row in rows] for name in features} | {target: labels}).items():
        if len({value for value in values if isinstance(value, str)}) > MOST_VALUES:
            raise ValueError(f"'{name}' is text with over {MOST_VALUES} different values. Leave it out.")
    stratify = labels if kind == "classification" and min(Counter(labels).values()) >= FOLDS else None
    return Split(*train_test_split(rows, labels, test_size=1 / FOLDS, random_state=SEED, stratify=stratify))


def _feature(value: Any) -> float | str | None:
    """Text such as 1e-05 is a number too."""
    try:
        return value if value is None else float(value)
    except (TypeError, ValueError):
        return str(value)


def _pipeline(kind: str, model: str) -> Pipeline:
    """It takes a list of dicts, and all that it learns is from the rows that it is fitted to."""
    return make_pipeline(DictVectorizer(sparse=False), SimpleImputer(), StandardScaler(), ESTIMATORS[kind][model]())


def train_models(kind: str, **task: Any) -> Row:
    split, metric, folds = _split(kind=kind, **task), METRICS[kind][0], KFold(FOLDS, shuffle=True, random_state=SEED)
    scores = {
        model: cross_val_score(
            _pipeline(kind, model), split.train, split.train_labels, scoring=metric, cv=folds, error_score="raise"
        ).mean()
        for model in ESTIMATORS[kind]
    }
    best = max((model for model in scores if model != "baseline"), key=scores.__getitem__)
    return {
        "best": best,
        "metric": metric,
        "scores": {m: round(s, 4) for m, s in scores.items()},
        "rows": len(split.train),
    }


def _evaluation(split: Split, kind: str, model: str) -> Row:
    scores: Row = {}
    for name in (model, "baseline"):
        fitted = _pipeline(kind, name).fit(split.train, split.train_labels)
        scores[name] = {
            m: round(metrics.get_scorer(m)(fitted, split.test, split.test_labels), 4) for m in METRICS[kind]
        }
    # By more than chance would give: about two standard errors. A constant can have an r2 below zero.
    margin = len(split.test) ** -0.5 if kind == "classification" else 4 / len(split.test)
    beats = bool(scores[model][METRICS[kind][0]] > max(scores["baseline"][METRICS[kind][0]], 0) + margin)
    return {"held_out_rows": len(split.test), "scores": scores, "beats_baseline": beats}


def evaluate_model(kind: str, model: str, **task: Any) -> Row:
    return _evaluation(_split(kind=kind, **task), kind, model)


def export_model(path: str, kind: str, model: str, **task: Any) -> Row:
    if (file := Path(path)).suffix != ".joblib":
        raise ValueError(f"{path} must end in .joblib.")
    split = _split(kind=kind, **task)
    card = {
        "kind": kind,
        "model": model,
        **task,
        **_evaluation(split, kind, model),
        "scikit_learn": sklearn.__version__,
    }
    fitted = _pipeline(kind, model).fit(split.train + split.test, split.train_labels + split.test_labels)
    file.parent.mkdir(parents=True, exist_ok=True)
    joblib.dump(fitted, draft := file.with_name(f".{file.name}"))
    draft.replace(file)
    Path(f"{path}.json").write_text(json.dumps(card, indent=2))
    return {"path": path, "card": f"{path}.json"}
