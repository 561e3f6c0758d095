"""Estimators with scikit-learn's parameters and fitted attributes, built on `fit`.

docs/scikit-learn.md lists where they differ from scikit-learn's own.
"""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "jaxsmo.sklearn needs scikit-learn: install jaxsmo with its [sklearn] extra"
    ) from error

from jaxsmo.sklearn.linear import LinearSVC, LinearSVR
from jaxsmo.sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM"]
