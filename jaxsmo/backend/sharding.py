"""Rows spread over several devices: their layout, and the collectives among the shards."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import jax
from jax import Array, lax
from jax.sharding import AxisType, PartitionSpec


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Shards:
    """Mesh axes inside `shard_map`. The default is one device, where each method does nothing."""

    axis: tuple[str, ...] = ()
    count: int = 1

    @property
    def index(self) -> int | Array:
        """This device's index on the axis."""
        return lax.axis_index(self.axis) if self.axis else 0

    def gather(self, part: Any, axis: int = 0) -> Any:
        """Every device's entries along `axis`, interleaved, so that leading ones stay in front."""
        if not self.axis:
            return part
        axis %= part.ndim
        return lax.collapse(lax.all_gather(part, self.axis, axis=axis + 1), axis, axis + 2)

    def get_local(self, whole: Any) -> Any:
        """This device's entries of a gathered vector."""
        return whole.reshape(-1, self.count)[:, self.index] if self.axis else whole

    def sum(self, part: Any) -> Any:
        """The sum over devices."""
        return lax.psum(part, self.axis) if self.axis else part

    def max(self, part: Any) -> Any:
        """The maximum over devices."""
        return lax.pmax(part, self.axis) if self.axis else part


ONE_DEVICE = Shards()


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Layout:
    """Rows split over `axes` of `mesh`. The default is one device, where nothing is split."""

    mesh: Any = None
    axes: tuple[str, ...] = ()

    @classmethod
    def from_array(cls, rows: Any) -> Self:
        """The layout that an array's rows have, or on a mesh of automatic axes, can be given."""
        if not isinstance(rows, jax.Array):
            return cls()
        sharding = jax.typeof(rows).sharding
        if axes := sharding.spec[0]:
            return cls(sharding.mesh, (axes,) if isinstance(axes, str) else tuple(axes))
        layout = cls(sharding.mesh, sharding.mesh.axis_names)
        automatic = all(kind == AxisType.Auto for kind in sharding.mesh.axis_types)
        even = layout.devices > 1 and len(rows) % layout.devices == 0
        return layout if automatic and even else cls()

    @property
    def devices(self) -> int:
        """The number of shards."""
        return math.prod(self.mesh.shape[axis] for axis in self.axes)

    @property
    def shards(self) -> Shards:
        """The collectives among the shards."""
        return Shards(self.axes, self.devices) if self.axes else ONE_DEVICE

    def split(self, axis: int = 0) -> PartitionSpec:
        """The spec of an array whose rows run along `axis`."""
        return PartitionSpec(*[None] * axis, self.axes)

    def run[T](
        self,
        function: Callable[..., T],
        arguments: tuple[Any, ...],
        specs: tuple[Any, ...],
        out_specs: Any,
    ) -> T:
        """`function(*arguments)` on each device's share. A spec of None means a whole copy."""
        if not self.axes:
            return function(*arguments)
        specs = tuple(spec or PartitionSpec() for spec in specs)
        if AxisType.Explicit in self.mesh.axis_types:
            shardings = (jax.NamedSharding(self.mesh, spec) for spec in specs)
            arguments = tuple(map(jax.sharding.reshard, arguments, shardings))
        shared = jax.shard_map(
            function, mesh=self.mesh, in_specs=specs, out_specs=out_specs, check_vma=False
        )
        return shared(*arguments)
