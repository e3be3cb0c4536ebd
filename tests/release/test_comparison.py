"""The comparison of interfaces fails on each kind of break, and passes additions."""

import pytest

from .comparison import incompatibilities

FUNCTION = "function(a, b=1, *, c=None)"


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (FUNCTION, "function(a, *, c=None)", "b is gone"),
        (FUNCTION, "function(a, b=1, **options)", "c is gone"),
        (FUNCTION, "function(x, b=1, *, c=None)", "a is gone"),
        (FUNCTION, "function(a, /, b=1, *, c=None)", "a is gone"),
        (FUNCTION, "function(a, c=None, b=1)", "b has lost its place"),
        (FUNCTION, "function(a, new=0, b=1, *, c=None)", "b has lost its place"),
        (FUNCTION, "function(a, *, b=1, c=None)", "b has lost its place"),
        (FUNCTION, "function(a, b, *, c=None)", "b has lost its default"),
        (FUNCTION, "function(a, b=2, *, c=None)", "b has lost its default"),
        (FUNCTION, "function(a, b=True, *, c=None)", "b has lost its default"),
        (FUNCTION, "function(a, b=1, *, c=None, new)", "new is new and required"),
        (FUNCTION, "function", "signature cannot be read"),
        (FUNCTION, "attribute", "another kind"),
        ("function(a, /)", "function()", "a is gone"),
        ("function(*sizes)", "function()", "the * parameter is gone"),
        ("function(**options)", "function()", "the ** parameter is gone"),
        ("function(*sizes)", "function(new=0, *sizes)", "the * parameter has lost its place"),
        ("method(*other) or (other, /)", "method()", "is gone"),
        ("class(a)", "function(a)", "another kind"),
        ("attribute", "property", "another kind"),
        ("switch", "takes a value", "another kind"),
        ("takes a value", "takes a value, required", "has become required"),
        ("argument, repeats", "argument", "has lost 'repeats'"),
        ("key, default=5", "key, default=50", "has lost 'default=5'"),
    ],
)
def test_a_break_is_found(old, new, problem):
    assert problem in incompatibilities({"item": old}, {"item": new})[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (FUNCTION, FUNCTION),
        (FUNCTION, "function(a, b=1, new=0, *, other=0, c=None, **options)"),
        (FUNCTION, "function(a=0, b=1, c=None)"),
        (FUNCTION, "class(a, b=1, *, c=None)"),
        ("function(a, /)", "function(renamed)"),
        ("method(*other) or (other, /)", "method(*other)"),
        ("method(*other) or (other, /)", "method(other)"),
        ("property", "attribute"),
        ("argument, required", "argument, repeats"),
    ],
)
def test_a_compatible_change_passes(old, new):
    assert incompatibilities({"item": old}, {"item": new}) == []


def test_an_item_may_come_but_not_go():
    fewer, more = {"fit": "command"}, {"fit": "command", "fit --out": "takes a value"}
    assert incompatibilities(fewer, more) == []
    assert incompatibilities(more, fewer) == ["fit --out is gone"]


@pytest.mark.parametrize(
    ("name", "breaks"),
    [("fit --new", True), ("data.new", True), ("new", True), ("sweep 1", False), ("data=New.size", False)],
)
def test_only_what_is_new_itself_may_have_new_required_parts(name, breaks):
    old = {"fit": "command", "data": "key"}
    assert bool(incompatibilities(old, old | {name: "key, required"})) == breaks
