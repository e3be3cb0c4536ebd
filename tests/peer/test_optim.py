import itertools

import pytest

from tests.peer.twins import LIBRARIES, assert_agree, evaluate, normal

pytestmark = pytest.mark.filterwarnings("ignore:Detected call of `lr_scheduler.step")

SHAPES = [(), (37,), (5, 7), (4, 3, 2, 3)]
OPTIMIZERS = """
SGD(params)
SGD(params, 0.1, weight_decay=0.1, maximize=True)
SGD(params, 0.1, 0.9)
SGD(params, 0.1, 0.9, dampening=0.3, weight_decay=0.1)
SGD(params, 0.1, 0.9, weight_decay=0.1, nesterov=True)
Adam(params)
SGD([{"params": params[:2]}, {"params": params[2:], "momentum": 0}], 0.1, 0.9, nesterov=True)
Adam(params, 0.1, (0.5, 0.8), 0.01, 0.1)
Adam(params, 0.1, (0.0, 0.6), amsgrad=True, maximize=True, weight_decay=0.1)
AdamW(params, 0.1)
AdamW(params, 0.1, (0.8, 0.7), weight_decay=0.5, amsgrad=True, maximize=True)
RMSprop(params)
RMSprop(params, 0.1, 0.9, 0.01, 0.1, 0.5)
RMSprop(params, centered=True, momentum=0.9, maximize=True)
Adagrad(params)
Adagrad(params, 0.1, 0.2, 0.1, 0.5, 0.01, maximize=True)
RAdam(params, 0.1)
RAdam(params, 0.1, (0.5, 0.9), 0.01, 0.1, True, maximize=True)
NAdam(params, 0.1, weight_decay=0.1, foreach=False)
NAdam(params, 0.1, (0.5, 0.9), 0.01, 0.1, 0.2, True, maximize=True)
Adamax(params, 0.1)
Adamax(params, 0.02, (0.5, 0.8), 0.01, 0.1, maximize=True)
AdamW(params, 0.1, fused=False, foreach=None)
Adadelta(params)
Adadelta(params, 0.5, 0.8, 0.01, 0.1, maximize=True)
SGD([{"params": params[:2]}, {"params": params[2:], "lr": 0.3, "momentum": 0}], 0.1, 0.9)
AdamW([{"params": params[0], "weight_decay": 0}, {"params": iter(params[1:]), "betas": (0.5, 0.6)}], lr=0.1)
Adam([(str(place), item) for place, item in enumerate(params)], 0.1)
"""


def parameters_with_gradients(lib):
    params = [lib.nn.Parameter(lib.tensor(normal(*shape))) for shape in SHAPES]
    give_gradients(lib, params, 1)
    return params


def give_gradients(lib, params, step):
    for place, parameter in enumerate(params):
        absent = (step + place) % 5 == 0
        parameter.grad = None if absent else lib.tensor(normal(*parameter.shape, seed=step + 1))


def state_of(optimizer):
    saved = optimizer.state_dict()
    state = {
        place: {name: int(value) if name == "step" else value for name, value in sorted(entries.items())}
        for place, entries in sorted(saved["state"].items())
    }
    return state, [group["params"] for group in saved["param_groups"]]


@pytest.mark.parametrize("code", OPTIMIZERS.strip().splitlines())
def test_optimizer(code):
    outcomes = []
    for lib in LIBRARIES:
        params = parameters_with_gradients(lib)
        optimizer = evaluate(lib, f"optim.{code}", params=params)
        for step in range(12):
            give_gradients(lib, params, step)
            optimizer.step()
        moved = [parameter.detach() - lib.tensor(normal(*parameter.shape)) for parameter in params]
        outcomes.append([params, [parameter.grad for parameter in params], state_of(optimizer), moved])
    assert_agree(outcomes[0][:3], outcomes[1][:3], 5e-6)
    assert_agree(outcomes[0][3], outcomes[1][3], 1e-4)


SCHEDULES = """
StepLR(opt, 3)
StepLR(opt, step_size=1, gamma=0.5)
MultiStepLR(opt, [2, 5, 5, 11], 0.5)
MultiStepLR(opt, milestones=[7, 0])
MultiStepLR(opt, range(2, 12, 4))
ExponentialLR(opt, 0.9)
PolynomialLR(opt, 9, 1.5)
MultiplicativeLR(opt, lambda epoch: 1 - 0.01 * epoch)
CosineAnnealingWarmRestarts(opt, 4)
CosineAnnealingWarmRestarts(opt, 2, 2, 0.001)
CyclicLR(opt, 0.01, [0.1, 0.2], 3)
CyclicLR(opt, 0.01, 0.1, 2, 3, "triangular2", cycle_momentum=False)
CyclicLR(opt, 0.01, 0.1, 3, mode="exp_range", gamma=0.9)
CyclicLR(opt, 0.01, 0.1, 3, scale_fn=lambda cycle: 1 / cycle)
ConstantLR(opt)
LinearLR(opt)
LinearLR(opt, 0.01, total_iters=8)
LinearLR(opt, 1.0, 0.0, 10)
CosineAnnealingLR(opt, 20)
CosineAnnealingLR(opt, T_max=6, eta_min=0.01)
LambdaLR(opt, lambda step: min(1, (step + 1) / 5))
LambdaLR(opt, [lambda step: 0.9**step, lambda step: step])
OneCycleLR(opt, 0.5, 21)
OneCycleLR(opt, [0.5, 2], epochs=3, steps_per_epoch=7, anneal_strategy="linear", div_factor=5, final_div_factor=10)
OneCycleLR(opt, 0.5, 21, pct_start=0.4, three_phase=True, base_momentum=[0.5, 0.6], max_momentum=0.7)
OneCycleLR(opt, 0.5, 21, pct_start=0.01, cycle_momentum=False)
SequentialLR(opt, [S.LinearLR(opt, 0.1, total_iters=4), S.CosineAnnealingLR(opt, 16)], [4])
SequentialLR(opt, [S.ConstantLR(opt, 0.5, 9), S.ExponentialLR(opt, 0.9), S.StepLR(opt, 2)], milestones=[3, 8])
"""


def two_groups(lib, name="SGD"):
    first, second = (lib.nn.Parameter(lib.zeros(1)) for _ in range(2))
    return getattr(lib.optim, name)([{"params": [first]}, {"params": [second], "lr": 0.3}], lr=0.1)


def settings_of(optimizer):
    return [[float(group["lr"]), group.get("momentum"), group.get("betas")] for group in optimizer.param_groups]


@pytest.mark.parametrize("name", ["SGD", "Adam"])
@pytest.mark.parametrize("code", SCHEDULES.strip().splitlines())
def test_schedule(code, name):
    paths = [], []
    for lib, path in zip(LIBRARIES, paths, strict=True):
        optimizer = two_groups(lib, name)
        schedule = evaluate(lib, f"S.{code}", S=lib.optim.lr_scheduler, opt=optimizer)
        for _ in range(20):
            path.append([settings_of(optimizer), schedule.get_last_lr(), schedule.last_epoch])
            schedule.step()
    assert_agree(*paths, 1e-9)


PARTS = [
    "LinearLR(opt, 0.1, total_iters=4)",
    "ConstantLR(opt, 0.5, 3)",
    "ExponentialLR(opt, 0.9)",
    "StepLR(opt, 2)",
    "MultiStepLR(opt, [0, 3])",
    "CosineAnnealingLR(opt, 12, 0.001)",
    "LambdaLR(opt, lambda step: 1 / (step + 2))",
    "OneCycleLR(opt, 0.2, 13)",
]


@pytest.mark.parametrize("milestones", [[5], [0], [3, 8]], ids=str)
def test_schedules_one_after_another(milestones):
    for parts in itertools.product(PARTS, repeat=len(milestones) + 1):
        paths = [], []
        for lib, path in zip(LIBRARIES, paths, strict=True):
            optimizer, kinds = two_groups(lib, "Adam"), lib.optim.lr_scheduler
            built = [evaluate(lib, f"S.{part}", S=kinds, opt=optimizer) for part in parts]
            schedule = kinds.SequentialLR(optimizer, built, milestones)
            for _ in range(12):
                path.append([settings_of(optimizer), schedule.get_last_lr()])
                schedule.step()
        assert_agree(*paths, 1e-9, str(parts))


@pytest.mark.parametrize("part", PARTS)
def test_a_schedule_that_is_built_again_where_it_stood(part):
    paths = [], []
    for lib, path in zip(LIBRARIES, paths, strict=True):
        optimizer = two_groups(lib)
        for last_epoch in -1, 0, 1, 2:
            code = f"S.{part.removesuffix(')')}, last_epoch={last_epoch})"
            schedule = evaluate(lib, code, S=lib.optim.lr_scheduler, opt=optimizer)
            path.append(settings_of(optimizer))
            schedule.step()
            path.append(settings_of(optimizer))
    assert_agree(*paths, 1e-9)


def test_a_warm_up_and_a_decay_stepped_side_by_side():
    paths = [], []
    for lib, path in zip(LIBRARIES, paths, strict=True):
        optimizer, kinds = two_groups(lib), lib.optim.lr_scheduler
        schedules = kinds.LinearLR(optimizer), kinds.StepLR(optimizer, 3)
        for schedule in schedules * 10:
            schedule.step()
            path.append(settings_of(optimizer))
    assert_agree(*paths, 1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"patience": 0, "factor": 0.5, "min_lr": [0.02, 0.1]},
        {"patience": 1, "cooldown": 2, "threshold": 0.2},
        {"mode": "max", "patience": 1, "threshold": 0.1, "threshold_mode": "abs", "eps": 1e-3},
        {"mode": "max", "patience": 2, "threshold": 0.5},
    ],
    ids=str,
)
def test_plateau(options):
    paths = [], []
    for lib, path in zip(LIBRARIES, paths, strict=True):
        optimizer = two_groups(lib)
        schedule = lib.optim.lr_scheduler.ReduceLROnPlateau(optimizer, **options)
        for score in [*normal(40).tolist(), float("nan"), lib.tensor(0.5)]:
            schedule.step(score)
            path.append(settings_of(optimizer))
    assert paths[1][0] != paths[1][-1]
    assert_agree(*paths, 1e-9)


@pytest.mark.parametrize(
    "code",
    [
        "clip_grad_norm_(params, 1.0)",
        "clip_grad_norm_(iter(params), max_norm=1000)",
        "clip_grad_norm_(params, float('inf'))",
        "clip_grad_norm_(params[2], 0.5)",
        *(f"clip_grad_norm_(params, 0.5, norm_type={order})" for order in ("1", "3", "0.5", "'inf'", "float('inf')")),
        "clip_grad_norm_([T.ones(2)], 1.0)",
        "clip_grad_value_(params, 0.5)",
        "clip_grad_value_(params[1], clip_value=0.1)",
    ],
)
def test_clipping(code):
    outcomes = []
    for lib in LIBRARIES:
        params = parameters_with_gradients(lib)
        outcomes.append([evaluate(lib, f"nn.utils.{code}", params=params), [item.grad for item in params]])
    assert_agree(*outcomes)
