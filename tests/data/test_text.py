"""Columns of free text and of many categories, against scikit-learn's TF-IDF and LIBLINEAR."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import jaxsmo
from jaxsmo.data.tables import tfidf, tokens

TOPICS = {
    "billing": "invoice refund charge payment Überweisung",
    "login": "password account locked reset ΚΩΔΙΚΟΣ",
    "shipping": "parcel courier delivery tracking 配送",
}
COMMON_WORDS = "the my is a please help with today again why not, and? 2nd".split()  # noqa: SIM905


def make_messages(row_count=150, seed=0):
    random = np.random.default_rng(seed)
    topics = random.choice(list(TOPICS), row_count)
    messages = [
        " ".join(random.choice(COMMON_WORDS + TOPICS[topic].split(), random.integers(6, 14)))
        for topic in topics
    ]
    return pd.DataFrame({"message": messages, "topic": topics})


def compute_reference_features(training, texts):
    vectoriser = TfidfVectorizer(
        sublinear_tf=True,
        ngram_range=(1, 2),
        norm=None,
        preprocessor=lambda text: "".join(map(str.lower, text)),
        token_pattern=r"[一-鿿]|[^\W一-鿿]+",
    ).fit(training)
    terms = vectoriser.get_feature_names_out()
    is_pair = np.array([" " in term for term in terms])
    is_kept = ~is_pair | ((vectoriser.transform(training) > 0).sum(axis=0) >= 2)
    is_kept = np.asarray(is_kept).ravel()
    X = vectoriser.transform(texts).toarray() * np.where(is_pair, 0.5, 1)
    return terms[is_kept].tolist(), normalize(X[:, is_kept])


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("Don't STOP-now, 2nd!", ["don", "t", "stop", "now", "2nd"]),
        ("東京へ行くiPhone", ["東", "京", "へ", "行", "く", "iphone"]),
        ("cafe\u0301 हिन्दी", ["café", "हिन्दी"]),
    ],
)
def test_split_words(cell, words):
    assert tokens.split_words(cell) == words


def test_default_model_is_liblinear_on_tfidf(monkeypatch):
    monkeypatch.setattr(tokens, "BATCH_CELL_COUNT", 64)
    training, test = make_messages(), make_messages(40, seed=1)
    test.loc[:2, "message"] = ["", "entirely unknown", None]
    model = jaxsmo.fit(training, "topic")
    terms, Z = compute_reference_features(training.message, test.message.fillna(""))
    assert list(model.schema.columns[0].terms) == terms
    np.testing.assert_allclose(model.as_features(test)[:].toarray(), Z, atol=1e-4)
    X = compute_reference_features(training.message, training.message)[1]
    expected = LinearSVC(tol=1e-6).fit(X, training.topic).decision_function(Z)
    np.testing.assert_allclose(model.decision_function(test), expected, atol=5e-3)
    np.testing.assert_allclose(model.decision_function(test)[:3], [model.biases] * 3)


def test_predict_takes_the_texts_of_a_single_column():
    model = jaxsmo.fit(table := make_messages(), "topic")
    for texts in table.message, table.message.tolist(), table.message.to_numpy(str):
        assert (model.predict(texts) == model.predict(table)).all()
    assert model.predict("refund my payment").tolist() == ["billing"]
    assert model.predict([]).shape == (0,)


def test_free_text_is_not_the_default_label(run_cli):
    make_messages()[["topic", "message"]].to_csv("train.csv", index=False)
    run_cli("fit", "train.csv").assert_error("(message)", "--target")
    assert run_cli("fit", "train.csv", "--target", "topic", "--json").json["accuracy"] == 1


def test_quoted_texts_may_span_lines_that_resemble_rows(read_training_file):
    rows = ['"well, it is\nquite good",a', '"no, not at all",b', "it will do for now,a"]
    assert read_training_file("\n".join(["text,y", *rows]), header=True).y.tolist() == list("aba")


def test_stated_settings_are_kept():
    model = jaxsmo.fit(make_messages(), "topic", kernel=jaxsmo.RBF(1.0))
    assert (model.kernel, model.svm, model.multiclass) == (jaxsmo.RBF(1.0), jaxsmo.CSVC(), "ovo")


def test_rarest_terms_are_left_out_beyond_the_limit(monkeypatch):
    monkeypatch.setattr(tfidf, "MAX_TERM_COUNT", 20)
    terms = jaxsmo.fit(make_messages(), "topic").schema.columns[0].terms
    assert 10 < len(terms) <= 20 and "please" in terms


def test_tune_fits_the_terms_inside_each_fold():
    table, folds = make_messages(), np.arange(150) % 3
    table["topic"] = np.random.default_rng(0).normal(size=150) + (table.topic == "login")
    options = {"svm": jaxsmo.SVR(epsilon=0.2), "solver": jaxsmo.Auto(1e-7), "scale": "none"}
    trial = jaxsmo.tune(table, "topic", {"C": [1]}, folds=folds, **options).best
    for fold, score in enumerate(trial.scores):
        model, held = jaxsmo.fit(table[folds != fold], "topic", **options), table[folds == fold]
        assert score == pytest.approx(np.mean((model.predict(held) - held.topic) ** 2) ** 0.5)


def add_columns(table):
    random = np.random.default_rng(2)
    table.insert(1, "amount", random.normal(5e4, 1e3, len(table)).round(2))
    table.insert(1, "channel", random.choice(["mail", "chat"], len(table)))
    return table


def test_commands_on_text_with_numbers_and_categories(run_cli):
    table = add_columns(make_messages())
    table.to_csv("train.csv", index=False)
    report = run_cli("fit", "train.csv", "--model", "model.npz", "--json").json
    assert report["data"]["texts"] == ["message"] and report["scaled_columns"] == ["amount"]
    model, expected = jaxsmo.load("model.npz"), jaxsmo.fit(table, "topic")
    np.testing.assert_allclose(model.decision_function(table), expected.decision_function(table))
    amounts = model.scaled(model.as_features(table)[:])[:, [-1]].toarray()
    np.testing.assert_allclose([amounts.mean(), amounts.std()], [0, 1], atol=1e-9)

    explanation = run_cli("explain", "model.npz", "train.csv", "--json").json
    assert explanation["importance"][0]["column"] == "message"
    assert explanation["terms"] == run_cli("inspect", "model.npz", "--json").json["terms"]
    for entry in explanation["terms"]:
        assert entry["terms"][0] in tokens.split_words(TOPICS[entry["class"]])
    assert "invoice" in run_cli("inspect", "model.npz").out
    assert run_cli("fit", "train.csv", "--resume", "model.npz", "--json").json["converged"]
    assert run_cli("tune", "train.csv", "-C", "1,4", "--json").json["best"]["kernel"] == "linear"


def test_short_texts_must_be_named(run_cli, write_file):
    rows = [f"{word} {index},{word}" for index in range(10) for word in ("good", "bad")]
    path = write_file("\n".join(["remark,rating", *rows]))
    run_cli("fit", path).assert_error("(remark)", "--text")
    assert run_cli("fit", path, "--text", "remark", "--json").json["accuracy"] == 1


def test_thousands_of_categories_are_sparse(tmp_path):
    codes = np.arange(4500) % 1500
    table = pd.DataFrame({"town": [f"T{code}" for code in codes], "region": codes % 2})
    model = jaxsmo.fit(table, "region", kernel=jaxsmo.Linear())
    assert scipy.sparse.issparse(model.as_features(table)[:]) and model.features == 1500
    jaxsmo.save(model, tmp_path / "model.npz")
    assert (jaxsmo.load(tmp_path / "model.npz").predict(table) == table.region).all()


def test_onnx_graph_takes_raw_strings(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, test = jaxsmo.fit(add_columns(make_messages()), "topic"), make_messages(40, seed=1)
    test.loc[:4, "message"] = ["", "?!", "N/A", "INVOICE\nrefund # ÜBERWEISUNG", "U\u0308ber"]
    jaxsmo.save(model, tmp_path / "model.onnx")
    inputs = {name: add_columns(test.copy())[name].to_numpy() for name in model.schema.names[:-1]}
    labels, scores = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)
    is_valid, test = np.arange(40) != 4, add_columns(test)
    np.testing.assert_allclose(scores[is_valid], model.pair_scores(test)[is_valid], atol=1e-9)
    assert labels.tolist() == np.where(is_valid, model.predict(test), "").tolist()
