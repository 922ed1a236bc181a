"""The hook that gives Ray's workers PLAIT_REPLACE_GLOO. The suite of stacks runs it under Ray."""

import os
import pkgutil
from types import SimpleNamespace

import pytest

import plait.torch
from plait_ray_hook import add_variable
from ranks import in_forked_child

HOOK, VARIABLE = "RAY_RUNTIME_ENV_HOOK", "PLAIT_REPLACE_GLOO"


@pytest.fixture(autouse=True)
def _settings(monkeypatch):
    monkeypatch.setenv(VARIABLE, "On")
    monkeypatch.delenv(HOOK, raising=False)


def init(runtime_env=None, job_config=None):
    """Has the variables of ray.init."""
    return add_variable(runtime_env)


def test_the_variable_is_added_to_what_the_program_gave():
    assert init() == {"env_vars": {VARIABLE: "On"}}
    given = {"pip": ["six"], "env_vars": {"A": "b"}}
    expected = {"pip": ["six"], "env_vars": {"A": "b", VARIABLE: "On"}}
    assert init(given) == init(job_config=SimpleNamespace(runtime_env=given)) == expected
    assert given["env_vars"] == {"A": "b"}


def test_the_programs_own_value_stays():
    assert init({"env_vars": {VARIABLE: "0"}}) == {"env_vars": {VARIABLE: "0"}}


def test_a_child_without_the_variable_adds_nothing(monkeypatch):
    monkeypatch.delenv(VARIABLE)
    assert init() is None


def test_the_hook_is_set_only_with_the_variable_and_displaces_no_other():
    def hook_with(**settings):
        os.environ.update(settings)
        plait.torch.register()
        return os.environ.get(HOOK)

    def body():
        assert hook_with(PLAIT_REPLACE_GLOO="0") is None
        assert pkgutil.resolve_name(hook_with(PLAIT_REPLACE_GLOO="1")) is add_variable
        assert hook_with(RAY_RUNTIME_ENV_HOOK="their.hook") == "their.hook"

    in_forked_child(body)
