"""The configuration selected for each type of device."""

import dataclasses

import pytest

import jaxsmo
from jaxsmo.backend import device_config


@dataclasses.dataclass(frozen=True, eq=False)
class FakeDevice:
    compute_capability: str = "9.0"
    platform_version: str = "PJRT C API cuda 13000"
    platform: str = "gpu"

    @property
    def client(self):
        return self

    def memory_stats(self):
        return {"bytes_limit": 12 * 2**30, "bytes_in_use": 2 * 2**30}


@pytest.mark.parametrize(
    ("device", "setting", "expected"),
    [
        (FakeDevice("7.5"), "", True),
        (FakeDevice("12.0"), "", True),
        (FakeDevice("7.0"), "", False),
        (FakeDevice("gfx942", "rocm 7"), "", False),
        (FakeDevice(), "0", False),
        (FakeDevice("7.0"), "1", True),
    ],
)
def test_compute_capability_selects_pallas_unless_overridden(
    monkeypatch, device, setting, expected
):
    monkeypatch.setenv("JAXSMO_GPU_KERNEL", setting)
    config = device_config._build_device_config(device)
    assert config.pallas == expected and config.memory == 4 * 2**30


@pytest.mark.parametrize("platform", ["METAL", "tpu"])
def test_device_without_float64_is_rejected(platform):
    with pytest.raises(jaxsmo.InputError, match=f"{platform}.*no float64.*cpu"):
        device_config._build_device_config(FakeDevice(platform=platform))
