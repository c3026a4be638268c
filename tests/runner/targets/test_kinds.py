"""Each name that a suite can use has its code."""

from pkgutil import iter_modules, resolve_name
from typing import get_args

from housecall.protocol.suite.http_target import SHAPES
from housecall.protocol.suite.targets import AnyTarget
from housecall.targets.http import protocols
from housecall.targets.http.adapter import Adapter, adapter_of
from housecall.targets.kinds import LAUNCHERS, Launcher


def test_every_kind_of_target_has_a_launcher():
    assert LAUNCHERS.keys() == {kind.model_fields["type"].default for kind in get_args(AnyTarget)}
    assert [name for name in LAUNCHERS.values() if resolve_name(name).create is Launcher.create] == []


def test_every_shape_has_a_module_with_an_adapter_and_every_module_a_shape():
    assert {module.name for module in iter_modules(protocols.__path__)} == {name.replace("-", "_") for name in SHAPES}
    assert [shape for shape in SHAPES if adapter_of(shape).send is Adapter.send] == []
