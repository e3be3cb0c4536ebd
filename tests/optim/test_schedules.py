import json

import pytest

import trainkit as tk
from trainkit import nn, optim
from trainkit.errors import ArgumentError


def build(code):
    optimizer = optim.SGD([nn.Parameter(tk.ones(1))], lr=1.0, momentum=0.5)
    return eval(code, {**vars(optim), "opt": optimizer})


def follow(schedule, steps):
    """(rate, momentum) at each step."""
    path = []
    for _ in range(steps):
        path.append((*schedule.get_last_lr(), schedule.optimizer.param_groups[0]["momentum"]))
        schedule.step(*[1.0] * isinstance(schedule, optim.ReduceLROnPlateau))
    return path


RATES = {
    "StepLR(opt, 2, 0.5)": [1, 1, 0.5, 0.5, 0.25, 0.25],
    "MultiStepLR(opt, range(1, 5, 3), 0.5)": [1, 0.5, 0.5, 0.5, 0.25, 0.25],
    "ExponentialLR(opt, 0.5)": [1, 0.5, 0.25, 0.125, 0.0625],
    "ConstantLR(opt, 0.5, 4)": [0.5, 0.5, 0.5, 0.5, 1, 1],
    "LinearLR(opt, 0.2, total_iters=4)": [0.2, 0.4, 0.6, 0.8, 1, 1],
    "CosineAnnealingLR(opt, 3, 0.2)": [1, 0.8, 0.4, 0.2, 0.4],
    "LambdaLR(opt, lambda step: 1 / (step + 1))": [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5],
    "OneCycleLR(opt, 2, 6, pct_start=0.5, div_factor=2, final_div_factor=5)": [1, 1.5, 2, 1.55, 0.65, 0.2, 0.2],
    "ReduceLROnPlateau(opt, factor=0.5, patience=1, min_lr=0.3)": [1, 1, 1, 0.5, 0.5, 0.3, 0.3, 0.3],
    "SequentialLR(opt, [LinearLR(opt, 0.5, 1, 2), CosineAnnealingLR(opt, 3)], [2])": [0.5, 0.75, 1, 0.75, 0.25, 0],
}


@pytest.mark.parametrize("code", RATES)
def test_rates(code):
    assert [rate for rate, _ in follow(build(code), len(RATES[code]))] == pytest.approx(RATES[code])


@pytest.mark.parametrize("code", RATES)
def test_it_resumes_from_json_at_any_step(code):
    whole = follow(build(code), 8)
    for stop in range(8):
        first, second = build(code), build(code)
        start = follow(first, stop)
        second.optimizer.load_state_dict(json.loads(json.dumps(first.optimizer.state_dict())))
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert start + follow(second, 8 - stop) == whole


@pytest.mark.parametrize(
    ("open_ended", "explicit"),
    [
        ("CosineAnnealingLR(opt)", "CosineAnnealingLR(opt, 10)"),
        ("CosineAnnealingLR(opt, 4)", "CosineAnnealingLR(opt, 4)"),
        ("OneCycleLR(opt)", "OneCycleLR(opt, 1.0, 10)"),
        ("OneCycleLR(opt, pct_start=0.05)", "OneCycleLR(opt, 1.0, 10, pct_start=0.05)"),
        (
            "SequentialLR(opt, [LinearLR(opt), CosineAnnealingLR(opt)], [3])",
            "SequentialLR(opt, [LinearLR(opt), CosineAnnealingLR(opt, 7)], [3])",
        ),
        (
            "SequentialLR(opt, [OneCycleLR(opt, pct_start=0.1), ConstantLR(opt)], [6])",
            "SequentialLR(opt, [OneCycleLR(opt, 1.0, 6, pct_start=0.1), ConstantLR(opt)], [6])",
        ),
    ],
)
def test_a_schedule_with_no_length_spans_the_run(open_ended, explicit):
    schedule = build(open_ended)
    schedule._span_run(10)
    assert follow(schedule, 10) == follow(build(explicit), 10)


def test_asking_for_the_rate_does_not_move_a_sequence():
    code = "SequentialLR(opt, [LinearLR(opt), ExponentialLR(opt, 0.5)], [3])"
    asked, path = build(code), []
    for _ in range(6):
        asked.get_lr()
        path += follow(asked, 1)
    assert path == follow(build(code), 6)


def test_a_plateau_lowers_a_group_that_was_added_later():
    schedule = build("ReduceLROnPlateau(opt, factor=0.5, patience=0)")
    schedule.optimizer.add_param_group({"params": nn.Parameter(tk.ones(1)), "lr": 4})
    follow(schedule, 2)
    assert schedule.get_last_lr() == [0.5, 2]


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("StepLR(opt, 0, -1)", ArgumentError, "step_size must be .*; gamma must be"),
        ("StepLR(0.1, 1)", TypeError, "takes an optimizer first"),
        ("OneCycleLR(0.1)", TypeError, "takes an optimizer first"),
        ("ReduceLROnPlateau(0.1)", TypeError, "takes an optimizer first"),
        ("CosineAnnealingLR(opt).step()", tk.InputError, "needs T_max"),
        ("OneCycleLR(opt).step()", tk.InputError, "needs total_steps"),
        ("OneCycleLR(opt, epochs=3)", ArgumentError, "go together"),
        ("OneCycleLR(opt, [1, 2])", ArgumentError, "each of the 1 groups"),
        ("OneCycleLR(Adadelta(opt.param_groups[0]['params']))", ArgumentError, "no momentum"),
        ("LambdaLR(opt, [abs, abs])", ArgumentError, "one for each group"),
        ("ReduceLROnPlateau(opt, factor=1)", ArgumentError, "factor must be"),
        ("SequentialLR(opt, [LinearLR(opt)], [1])", ArgumentError, "one fewer"),
        ("SequentialLR(opt, [LinearLR(opt)] * 3, [2, 1])", ArgumentError, "must rise"),
        ("SequentialLR(opt, [LinearLR(opt), ReduceLROnPlateau(opt)], [1])", ArgumentError, "none can be"),
    ],
)
def test_mistakes(code, error, message):
    with pytest.raises(error, match=message):
        build(code)


def test_a_warm_up_leads_to_the_start_of_a_cycle():
    optimizer = optim.SGD([nn.Parameter(tk.zeros(1))], lr=0.1)
    parts = optim.LinearLR(optimizer, 0.5, total_iters=2), optim.OneCycleLR(optimizer, 0.2, 10)
    schedule, rates = optim.SequentialLR(optimizer, parts, [2]), []
    for _ in range(3):
        rates += schedule.get_last_lr()
        schedule.step()
    assert rates == pytest.approx([0.004, 0.006, 0.008])


@pytest.mark.parametrize("code", ["ExponentialLR(opt, 0.5, last_epoch=2)", "LinearLR(opt, last_epoch=2)"])
def test_a_schedule_that_is_built_at_a_later_epoch_keeps_the_restored_rate(code):
    schedule = build(code)
    assert (schedule.last_epoch, schedule.get_last_lr(), schedule.state_dict()["last_epoch"]) == (3, [1.0], 3)
