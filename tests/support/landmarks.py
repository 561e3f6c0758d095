"""Data and fits for the tests of compression, landmarks and warm starts."""

import functools

import jaxsmo
from tests.support.datasets import make_blobs, make_samples

KERNEL, VECTOR_COUNT = jaxsmo.RBF(0.2), 24
TASKS = jaxsmo.CSVC(3), jaxsmo.SVR(), jaxsmo.OneClass(0.3)
X, y = make_samples(500)
TARGETS = make_samples(500, task="regression")[1]
Z, Z_LABELS = make_samples(2000, seed=1)
POINTS, CLASSES = make_blobs(500, 4)


def fit_exact(rows=X, labels=y, **settings):
    return jaxsmo.fit(rows, labels, **{"kernel": KERNEL} | settings)


fit_landmarks = functools.partial(fit_exact, max_vectors=VECTOR_COUNT)
