import pytest

from app.sweeps.space import Space, checked_space
from app.sweeps.spec import Range
from engine.train.optimizers import OPTIMIZERS

RATE = {"low": 0.001, "high": 0.1}


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ({}, "from 1 to 100 settings"),
        ({"batchsize": [8]}, "Did you mean `batch_size`?"),
        ({"lr": RATE}, "Did you mean `optimizer.lr`?"),
        ({"width": [8]}, "Did you mean `args.width`?"),
        ({"args.widht": [8]}, "no arg `widht`. Did you mean `width`?"),
        ({"optimizer.momentum": RATE}, "the job's optimizer has no `momentum`"),
        ({"optimizer.lr": []}, "`optimizer.lr` has an empty list"),
        ({"optimizer.lr": [0.1, 0.1]}, "lists 0.1 twice"),
        ({"optimizer.lr": 0.1}, "`space.optimizer.lr` should be a list of values, or a range"),
        ({"optimizer.lr": {"low": 1, "high": 0.1}}, "`space.optimizer.lr`, `low` is 1, which is above"),
        ({"optimizer.lr": {"low": 0, "high": 1, "log": True}}, "`log` needs a `low` above 0"),
        ({"optimizer.lr": {"low": 0}}, "`space.optimizer.lr.high` is required"),
        ({"optimizer.lr": RATE | {"logs": True}}, "Did you mean `log`?"),
        ({"optimizer.lr": RATE, "optimizer": [{}]}, "both `optimizer` and `optimizer.lr`"),
        ({"batch_size": {"low": 1.5, "high": 8}}, "takes whole numbers"),
        ({"args.activation": RATE}, "takes a list of values"),
        ({"schedule.gamma": RATE}, "the job has no `schedule`"),
        ({"args": [{}]}, "as a whole"),
        ({"seed": [1, 2]}, "picks the validation rows"),
        ({"loss.label_smoothing": RATE}, "changes what `val_loss` means"),
        *(
            ({path: [1]}, f"`{path}` cannot be searched")
            for path in ("model_id", "monitor", "data.dataset_id", "data.validation", "init_from.checkpoint")
        ),
    ],
)
def test_a_faulty_space_is_refused(api, job, space, words):
    assert words in api.refusal("POST", "/sweeps", {"job": job, "space": space, "trials": 2})


def test_a_job_that_could_not_train_and_an_endless_grid_are_refused(api, job):
    before = api.get("/sweeps")["total"]
    request = {"job": job, "space": {"optimizer.lr": RATE}, "trials": 2}
    assert "Give `optimizer.lr` a list" in api.refusal("POST", "/sweeps", request | {"sampler": "grid"})
    vast = {"sampler": "grid", "space": {"batch_size": {"low": 1, "high": 10**6}}}
    assert "more than 100,000 points" in api.refusal("POST", "/sweeps", request | vast)
    assert "5,000 is past the limit" in api.refusal("POST", "/sweeps", request | {"trials": 5000})
    error = api.request("POST", "/sweeps", 422, json=request | {"job": job | {"args": {"width": 0}}})
    assert error["problems"][0]["layer"] == "fc"
    api.refusal("POST", "/sweeps", request | {"job": job | {"model_id": 10**9}}, 404)
    assert api.get("/sweeps")["total"] == before


def space_of(asked, **job):
    ranges = {path: Range(**each) if isinstance(each, dict) else each for path, each in asked.items()}
    job = {"optimizer": {"type": "Adam"}, "schedule": {"type": "Constant"}, "monitor": "val_loss", **job}
    return checked_space(job, ranges, {"width": 8, "dropout": 0, "scale": 1.5}, ["x"])


def test_a_range_gives_whole_numbers_where_the_setting_takes_them():
    whole = ["batch_size", "args.width", "schedule.warmup_steps", "data.preprocess.x.length"]
    real = ["optimizer.lr", "args.scale", "clipping.max_norm"]
    asked = {path: {"low": 1, "high": 4} for path in whole + real} | {"args.dropout": {"low": 0, "high": 0.5}}
    domains = space_of(asked).domains
    assert [path for path, domain in domains.items() if isinstance(domain["high"], int)] == whole


def test_a_key_goes_only_to_the_types_that_have_it():
    asked = {"optimizer.type": ["SGD", "Adam"], "optimizer.momentum": [0.9]}
    space = space_of(asked, optimizer={"type": "Adam", "betas": [0.8, 0.9]})
    made = [space.job_with({"optimizer.type": kind, "optimizer.momentum": 0.9}) for kind in ("SGD", "Adam")]
    assert [job["optimizer"] for job in made] == [
        {"type": "SGD", "momentum": 0.9},
        {"type": "Adam", "betas": [0.8, 0.9]},
    ]


@pytest.mark.parametrize("searched", ["optimizer", "schedule"])
def test_one_cycle_leaves_the_momentum_alone_only_with_adagrad(searched):
    for kind in OPTIMIZERS:
        pair = {"optimizer": {"type": kind}, "schedule": {"type": "OneCycleLR"}}
        job = Space(pair | {searched: {}}, {}).job_with({f"{searched}.type": pair[searched]["type"]})
        has_momentum = hasattr(OPTIMIZERS[kind], "momentum") or hasattr(OPTIMIZERS[kind], "betas")
        assert job["schedule"].get("cycle_momentum", True) == has_momentum


def test_the_jobs_own_values_are_those_within_the_space():
    space = space_of({"batch_size": [8, 16], "optimizer.weight_decay": [0.1, 0], "optimizer.lr": RATE})
    settled = {"batch_size": 64, "optimizer": {"lr": 0.001, "weight_decay": 0.0}}
    assert space.own_values(settled) == {"optimizer.weight_decay": 0, "optimizer.lr": 0.001}


def test_a_trial_may_go_without_augmentation_or_clipping():
    space = Space({"augmentation": {"flip": "both", "crop": 1.0}, "clipping": None}, {})
    job = space.job_with({"augmentation.flip": None, "clipping.max_norm": None})
    assert job == {"augmentation": None, "clipping": None}
    job = space.job_with({"augmentation.crop": 1, "clipping.max_norm": 2})
    assert job == {"augmentation": {"flip": "both", "crop": 1}, "clipping": {"max_norm": 2}}
