"""The settings that a search tries."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from jaxsmo.data.dataset import Dataset
from jaxsmo.data.matrices import densify
from jaxsmo.data.scaling import Scaling
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.standard import RBF, Linear, Polynomial, as_kernel
from jaxsmo.problems.formulations import SVR, VARIATION_FIELDS, Formulation
from jaxsmo.problems.parameters import validate_settings
from jaxsmo.training.config import TrainingConfig
from jaxsmo.training.prepare import resolve_gamma
from jaxsmo.training.target import TargetUnits

MAX_SETTING_COUNT = 10_000
SAMPLE_ROW_COUNT = 128  # enough to estimate a kernel's scale
STEP_FACTOR = 4  # between the values of a default range


@dataclasses.dataclass(frozen=True)
class Grid:
    """The settings under one scaling, which their default ranges follow.

    Every one of its `svms` is tried with every one of its `configs`.
    """

    config: TrainingConfig  # for whatever is not varied
    kernels: list[Kernel]
    given: dict[str, list[Any]]
    defaults: dict[str, list[Any]]  # ascending; gamma's are for an RBF kernel that sets none

    @classmethod
    def build_all(
        cls, config: TrainingConfig, grid: Mapping[str, Any], data: Dataset
    ) -> list[Self]:
        """A grid for each "scale". It varies "kernel", "class_weight", and the named fields."""
        given: dict[str, list[Any]] = {"class_weight": [config.class_weight]}
        given |= {name: _list_distinct(name, values) for name, values in grid.items()}
        options, scales = given.pop("kernel", [config.kernel]), given.pop("scale", [config.scale])
        kernels = [validate_settings(as_kernel(kernel), Kernel, "kernel") for kernel in options]
        if fixed := set(given) & {*VARIATION_FIELDS, "quantile"} & set(vars(config.svm)):
            raise InputError(f"the grid cannot vary {min(fixed)}: set it in svm")
        known = {"class_weight"}.union(*map(vars, (config.svm, *kernels)))
        if unknown := set(given) - known:
            raise InputError(f"no formulation or kernel searched has a setting {min(unknown)!r}")
        for setting in given["class_weight"]:
            data.apply_class_weights(setting)  # only to check it: each fold weighs its own classes
        grids = []
        for scale in scales:
            config._replace(scale=scale).validate()
            scaling = Scaling.fit(scale, data)
            scaled = dataclasses.replace(data, X=scaling(data.X)) if scaling else data
            variants = [variant for each in kernels for variant in _list_variants(each, given)]
            defaults = _choose_default_values(config.svm, scaled, scale, variants)
            if RBF() in kernels and not given.keys() & {"gamma", "spread"}:
                defaults["gamma"] = _list_powers(
                    vars(_resolve(RBF(), scaled))["gamma"], range(-3, 3)
                )
            defaults = {name: values for name, values in defaults.items() if name not in given}
            grids.append(cls(config._replace(scale=scale), kernels, given, defaults))
        sizes = (math.prod(map(len, (given | each.defaults).values())) for each in grids)
        if (count := len(kernels) * sum(sizes)) > MAX_SETTING_COUNT:
            raise InputError(f"the grid has {count:,} settings; the limit is {MAX_SETTING_COUNT:,}")
        return grids

    @property
    def svms(self) -> list[Formulation]:
        """The formulations, from small C to large."""
        options = _list_variants(self.config.svm, self.given | self.defaults)
        svms = [validate_settings(option, Formulation, "svm") for option in options]
        return sorted(svms, key=lambda option: list(vars(option).values())[::-1])

    @property
    def configs(self) -> list[TrainingConfig]:
        """A config for each kernel and class weight."""
        return [
            self.config._replace(
                kernel=validate_settings(option, Kernel, "kernel"), class_weight=weight
            )
            for weight in self.given["class_weight"]
            for k in self.kernels
            for option in _list_variants(
                k, self.given | self.defaults if k == RBF() else self.given
            )
        ]

    def extend(self, name: str, best: Any) -> tuple[Self, Self] | None:
        """If `best` ends a default range: the settings one step further, and all with those."""
        values = self.defaults[name]
        if best not in (values[0], values[-1]):
            return None
        next_value = best / STEP_FACTOR if best == values[0] else best * STEP_FACTOR
        if name == "nu" and best == values[-1]:
            next_value = (1 + best) / 2
        kernels: list[Kernel] = [RBF()] if name == "gamma" else self.kernels
        extension = dataclasses.replace(
            self, kernels=kernels, defaults=self.defaults | {name: [next_value]}
        )
        wider = self.defaults | {name: sorted([*values, next_value])}
        return extension, dataclasses.replace(self, defaults=wider)


def collect_axes(grids: Sequence[Grid]) -> dict[str, list[Any]]:
    """The values of each numeric setting that varies."""
    values_by_name: dict[str, set[Any]] = {}
    for grid in grids:
        for name, values in (grid.defaults | grid.given).items():
            if name != "class_weight":
                values_by_name.setdefault(name, set()).update(set(values) - {None, "scale"})
    names = sorted(values_by_name, key=lambda name: (name not in ("C", "nu"), name == "epsilon"))
    return {name: sorted(values_by_name[name]) for name in names if len(values_by_name[name]) > 1}


def _list_variants(settings: Any, values: Mapping[str, Sequence[Any]]) -> list[Any]:
    names = [name for name in values if name in vars(settings)]
    choices = itertools.product(*(values[name] for name in names))
    return [
        dataclasses.replace(settings, **dict(zip(names, choice, strict=True))) for choice in choices
    ]


def _list_distinct(name: str, options: Any) -> list[Any]:
    if isinstance(options, str | Mapping) or not hasattr(options, "__len__") or not len(options):
        raise InputError(f"the grid's {name!r} must be a list of values, not {options!r}")
    if name in ("kernel", "class_weight"):
        return list(options)
    return list(dict.fromkeys(np.array(options, object)))


def _choose_default_values(
    svm: Formulation, data: Dataset, scale: str, kernels: list[Kernel]
) -> dict[str, list[Any]]:
    if not hasattr(svm, "C"):
        return {"nu": [0.02, 0.05, 0.1, 0.2, 0.35, 0.5]}
    spread = TargetUnits.fit(data, svm, "numeric").spread
    unit = np.mean(spread / TargetUnits.fit(data, svm, scale).spread)
    # Multiplying the kernel by a factor has the same effect as multiplying C by it.
    variances = [_estimate_variance(kernel, data) for kernel in kernels]
    step_count = round(math.log(max(variances) / min(variances), STEP_FACTOR))
    values = {"C": _list_powers(unit / max(variances), range(-2, 5 + step_count))}
    if isinstance(svm, SVR) and svm.epsilon in (None, SVR().epsilon) and data.y.ndim == 1:
        values["epsilon"] = _list_powers(SVR().epsilon * spread, range(-1, 2))
    return values


def _estimate_variance(kernel: Any, data: Dataset) -> float:
    """The rows' total variance in an unbounded kernel's feature space; otherwise 1."""
    rows = np.flatnonzero(data.weights)
    sample = data.X[rows := rows[:: len(rows) // SAMPLE_ROW_COUNT + 1]].astype(float)
    if not kernel.reads_features:
        K = densify(sample[:, rows]) if sample.shape[1] == len(data.y) else np.ones((1, 1))
    elif isinstance(kernel, Linear | Polynomial):
        kernel = _resolve(validate_settings(kernel, Kernel, "kernel"), data)
        K = kernel.evaluate(densify(sample @ sample.T), None, None)
    else:
        return 1
    variance = float(K.diagonal().mean() - K.mean())
    return variance if 0 < variance < math.inf else 1


def _resolve(kernel: Kernel, data: Dataset) -> Kernel:
    return resolve_gamma(kernel.fill_defaults(), data.X, data.weights, np.arange(len(data.y)))


def _list_powers(centre: Any, steps: range) -> list[float]:
    """Powers of two, a STEP apart, counted from the one nearest to `centre`."""
    return [2.0 ** round(math.log2(centre or 1)) * STEP_FACTOR**step for step in steps]
