"""The public API, which the `jaxsmo` package re-exports."""

from jaxsmo.backend.pytree import static
from jaxsmo.compression.compress import Compression, compress
from jaxsmo.errors import ConvergenceWarning, InputError, Interrupted
from jaxsmo.formats.model_file import load, save
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.standard import (
    RBF,
    ChiSquared,
    Custom,
    Laplacian,
    Linear,
    Polynomial,
    Precomputed,
    Sigmoid,
)
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model.model import Model
from jaxsmo.model_selection.evaluate import Evaluation, evaluate
from jaxsmo.model_selection.explain import Importance, explain
from jaxsmo.model_selection.results import Search, Trial
from jaxsmo.model_selection.tune import tune
from jaxsmo.problems.formulations import CSVC, SVR, Formulation, NuSVC, NuSVR, OneClass, QuantileSVR
from jaxsmo.problems.problem import Problem, Solution, Status
from jaxsmo.solvers.auto import Auto
from jaxsmo.solvers.base import Solver
from jaxsmo.solvers.linear.coordinate_descent import CoordinateDescent
from jaxsmo.solvers.linear.cutting_plane import CuttingPlane
from jaxsmo.solvers.linear.newton import Newton
from jaxsmo.solvers.linear.pegasos import Pegasos
from jaxsmo.solvers.simplified import SimplifiedSMO
from jaxsmo.solvers.smo.solver import SMO
from jaxsmo.training.fit import fit
from jaxsmo.training.train import train

__all__ = [
    "Auto",
    "CSVC",
    "ChiSquared",
    "Compression",
    "ConvergenceWarning",
    "CoordinateDescent",
    "Custom",
    "CuttingPlane",
    "Evaluation",
    "FittedModel",
    "Formulation",
    "Importance",
    "InputError",
    "Interrupted",
    "Kernel",
    "Laplacian",
    "Linear",
    "Model",
    "Newton",
    "NuSVC",
    "NuSVR",
    "OneClass",
    "Pegasos",
    "Polynomial",
    "Precomputed",
    "Problem",
    "QuantileSVR",
    "RBF",
    "SMO",
    "SVR",
    "Search",
    "Sigmoid",
    "SimplifiedSMO",
    "Solution",
    "Solver",
    "Status",
    "Trial",
    "compress",
    "evaluate",
    "explain",
    "fit",
    "load",
    "save",
    "static",
    "train",
    "tune",
]
