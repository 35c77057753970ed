import shutil
import threading
from unittest.mock import DEFAULT, Mock

import numpy as np
import pytest

from model.engines.openvino import towers
from model.engines.openvino.cache import ExportCache
from model.engines.openvino.runtime import CompiledGraph, is_x86, ov
from model.engines.openvino.towers import LargeTower, SmallTower
from model.runtime import find_model

SHAPE = (16, 16, 3)
PIXELS = np.random.default_rng(0).integers(0, 256, (19, *SHAPE), np.uint8)


@pytest.fixture(params=["fp32", "int8"] if is_x86() else ["fp32"])
def exported(request, tiny_model, tmp_path):
    candidates = {"image": [request.param, "fp32"], "text": ["fp32"]}
    image = ExportCache(find_model(tiny_model), candidates, 1).get_or_create(["image"])["image"]
    assert image.precision == request.param
    copy = shutil.copytree(image.file.parent, tmp_path / "export")
    return image._replace(file=copy / image.file.name)


@pytest.fixture
def expected(exported):
    return pytest.approx(CompiledGraph(exported.file, exported.precision, 1)(PIXELS), abs=1e-5)


@pytest.fixture
def graph_spy(monkeypatch):
    monkeypatch.setattr(towers, "CompiledGraph", spy := Mock(wraps=CompiledGraph))
    return spy


def test_a_batch_does_not_wait_for_its_size_to_be_compiled(exported, expected, graph_spy):
    tower, has_responded = SmallTower(exported, 1, SHAPE), threading.Event()
    graph_spy.side_effect = lambda *arguments: has_responded.wait(60) and CompiledGraph(*arguments)
    assert tower(PIXELS) == expected
    assert list(tower._graphs) == [1]
    has_responded.set()
    tower._compiler.shutdown()
    assert sorted(tower._graphs) == [1, 4, 16]
    assert tower(PIXELS) == expected


def test_a_later_start_loads_the_compiled_tower_at_its_first_use(exported, expected, graph_spy):
    assert LargeTower(exported, 1, SHAPE)(PIXELS) == expected
    graph_spy.reset_mock()
    restarted = LargeTower(exported, 1, SHAPE)
    graph_spy.assert_not_called()
    shutil.rmtree(exported.file.parent)
    assert restarted(PIXELS) == expected
    assert isinstance(graph_spy.call_args.args[0], ov.Tensor)


@pytest.mark.parametrize("pattern", ["*.compiled", "*.sha256"])
def test_corrupt_compiled_tower_is_recompiled(exported, expected, pattern):
    LargeTower(exported, 1, SHAPE)
    (file,) = exported.file.parent.glob(pattern)
    corrupt_bytes = file.read_bytes()[:32].ljust(file.stat().st_size, b"\0")
    file.write_bytes(corrupt_bytes)
    assert LargeTower(exported, 1, SHAPE)(PIXELS) == expected
    assert file.read_bytes() != corrupt_bytes


def test_another_cpu_model_recompiles(exported, graph_spy, monkeypatch):
    LargeTower(exported, 1, SHAPE)
    monkeypatch.setattr(towers, "describe_cpu", lambda: "another")
    LargeTower(exported, 1, SHAPE)
    assert graph_spy.call_count == 2


def test_compiled_tower_that_openvino_rejects_is_recompiled(exported, expected, graph_spy):
    LargeTower(exported, 1, SHAPE)
    graph_spy.side_effect = [RuntimeError("built for a different runtime configuration"), DEFAULT]
    assert LargeTower(exported, 1, SHAPE)(PIXELS) == expected
    assert graph_spy.call_count == 3


def test_tower_compiles_with_a_read_only_cache(exported, expected, monkeypatch):
    monkeypatch.setattr(towers, "write_atomically", Mock(side_effect=PermissionError))
    assert LargeTower(exported, 1, SHAPE)(PIXELS) == expected
