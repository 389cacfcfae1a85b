"""Setup, names and state."""

import numpy as np
import pytest

import engine
from engine import EngineError, Layer, Parameter, ShapeError, layers, ops


class Pair(Layer):
    def __init__(self):
        super().__init__()
        self.l1, self.l2 = layers.Linear(4), layers.Linear(2)

    def forward(self, x):
        return self.l2(ops.relu(self.l1(x)))


class Gain(Layer):
    def __init__(self, name=None):
        super().__init__()
        self.gain = Parameter(name=name)

    def build(self, shape):
        self.gain.initialize(shape)

    def forward(self, x):
        return x * self.gain


class Holder(Layer):
    """Runs what it is given, in order."""

    def __init__(self, **members):
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x):
        for member in vars(self).values():
            x = member(x) if isinstance(member, Layer) else x
        return x


def names(layer, **options):
    return [name for name, _ in layer.named_params(**options)]


def ones(*shape):
    return engine.tensor(np.ones(shape, np.float32))


# Setup


def test_setup_finds_every_shape_with_no_memory_and_any_batch_works_afterwards():
    net = Pair()
    with pytest.raises(EngineError, match="Call `setup` first"):
        net.output_shape()
    net.setup((8,))
    assert net.output_shape() == (2,)
    assert [param.shape for param in net.params()] == [(4, 8), (4,), (2, 4), (2,)]
    assert not any(param.is_allocated for param in net.params())
    assert [net(ones(rows, 8)).shape for rows in (1, 7)] == [(1, 2), (7, 2)]


@pytest.mark.parametrize(
    ("layer", "shape", "outputs"),
    [
        (layers.Linear(32), (64,), [(32,)]),
        (layers.Conv2d(64, 3, padding=1), (3, 224, 224), [(64, 224, 224)]),
        (layers.MaxPool2d(3, 2), (64, 225, 225), [(64, 112, 112)]),
        (layers.AvgPool2d(3, 2), (64, 225, 225), [(64, 112, 112)]),
        (layers.Flatten(), (64, 1, 12), [(768,)]),
        (layers.Split([2, 1]), (3,), [(2,), (1,)]),
        (layers.Concat(), [(1, 2), (3, 2)], [(4, 2)]),
        (layers.Embedding(9, 4), (5,), [(5, 4)]),
        (layers.ReLU(), (), [()]),
        (layers.Flatten(), (), [(1,)]),
        (Gain(), (), [()]),
    ],
)
def test_output_shapes(layer, shape, outputs):
    layer.setup(shape)
    assert [layer.output_shape(which) for which in range(len(outputs))] == outputs


def test_setup_twice_changes_nothing():
    class Late(Layer):
        def build(self, shape):
            self.inner = layers.Linear(shape[0])

        def forward(self, x):
            return self.inner(x)

    net = Holder(pair=Pair(), late=Late()).setup((8,))
    params, states = list(net.params()), net.get_states()
    net.setup((8,))
    assert list(net.params()) == params
    assert all((net.get_states()[name] == values).all() for name, values in states.items())


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (layers.Concat(), [(1, 2, 3), (1, 3, 2)]),
        (layers.Conv2d(1, 5), (1, 4, 9)),
        (layers.MaxPool1d(5), (1, 4)),
        (layers.MaxPool1d(2, padding=1, dilation=2), (1, 1)),
    ],
)
def test_shapes_that_cannot_work_are_refused(layer, shape):
    with pytest.raises(ShapeError):
        layer.setup(shape)


def test_an_error_holds_the_path_what_was_expected_and_what_came():
    with pytest.raises(ShapeError) as caught:
        Holder(body=Holder(pair=Pair(), conv=layers.Conv2d(1, 3))).setup((8,))
    error = caught.value
    assert (error.path, error.expected, error.got) == (
        "body.conv",
        "an input of channels × height × width",
        [(2,)],
    )
    assert str(error) == "`body.conv` (Conv2d) needs an input of channels × height × width, but got 2."


# Names


def test_names_are_attribute_paths_whatever_the_order_of_construction():
    inner = Pair()
    assert names(inner) == ["l1.weight", "l1.bias", "l2.weight", "l2.bias"]
    assert names(layers.Linear(1, bias=False)) == ["weight"]
    net = Holder(a=Holder(b=inner), stack=[Gain(), [Gain()]])
    for _ in range(2):
        assert names(net)[::2] == ["a.b.l1.weight", "a.b.l2.weight", "stack.0.gain"]
        assert names(net)[-1] == "stack.1.0.gain"
    assert names(inner)[0] == "l1.weight"
    assert (net.name, inner.name, inner.l2.name, net.stack[0].name) == ("", "b", "l2", "0")


def test_a_named_parameter_keeps_its_name_and_still_loads():
    net = Holder(first=Gain("Gain"), second=layers.Linear(1, bias=False)).setup((2,))
    net.second.weight.name = "Weight"
    net.set_states({"Gain": [2, 3], "Weight": [[1, 1]]})
    assert names(net) == ["Gain", "Weight"]
    assert net(ones(1, 2)).numpy() == 5


def test_two_equal_names_are_an_error_naming_both_paths():
    with pytest.raises(EngineError, match=r"`a\.gain` and `b\.gain` are both named `G`"):
        Holder(a=Gain("G"), b=Gain("G")).get_states()


def test_a_layer_reached_by_two_paths_is_counted_updated_and_saved_once():
    gain = Gain()
    net = Holder(first=gain, second=gain).setup(())
    net.set_states({"first.gain": 3})
    ops.sum(net(ones(1))).backward()
    assert (names(net), list(net.get_states()), gain.name) == (["first.gain"], ["first.gain"], "first")
    assert [param.grad.numpy() for param in net.params()] == [6]


# Parameters and state


def test_init_scopes_nest_and_close_on_an_exception():
    net = Pair()
    assert not net.within_init_scope
    with pytest.raises(ZeroDivisionError), net.init_scope():
        with net.init_scope():
            net.extra = Parameter([1.0])
        assert net.within_init_scope
        raise ZeroDivisionError
    assert not net.within_init_scope
    assert names(net)[0] == "extra"


@pytest.mark.parametrize("member", [Parameter(), Gain(), [Gain()], {"a": Gain()}])
def test_assigning_outside_the_scope_is_an_error(member):
    with pytest.raises(EngineError, match="never be trained"):
        Pair().extra = member


def test_no_parameter_goes_untrained_in_silence():
    class Grown(Layer):
        def __init__(self):
            self.stack = []
            self.stack.append(Gain())
            self.hidden = (lambda gain: lambda x: gain(x))(Gain())

        def forward(self, x):
            return self.hidden(x)

    assert names(Grown()) == ["stack.0.gain"]
    with pytest.raises(EngineError, match="never be trained"):
        Grown().setup((1,))


def test_deleting_or_replacing_an_attribute_unregisters_it():
    net = Pair()
    del net.l1
    net.l2.bias = None
    assert names(net) == ["l2.weight"]


def test_persistents_are_saved_but_not_trained():
    net = Holder(count=np.arange(3), demoted=Parameter([1.0]), norm=layers.BatchNorm1d()).setup((2,))
    net.register_persistent("count")
    net.register_persistent("demoted")
    assert names(net) == ["norm.weight", "norm.bias"]
    assert set(net.get_states()) - set(names(net)) == {
        "count",
        "demoted",
        "norm.running_mean",
        "norm.running_var",
        "norm.num_batches_tracked",
    }
    assert net.get_states()["count"].tolist() == [0, 1, 2]


def test_walks_go_own_first_then_depth_first_and_give_live_tensors():
    net = Holder(a=Holder(deep=Gain(), own=Parameter([1.0])), b=Gain(), top=Parameter([2.0]))
    assert names(net) == ["top", "a.own", "a.deep.gain", "b.gain"]
    assert names(net, include_uninit=False) == ["top", "a.own"]
    assert next(net.params()) is net.top
    assert [path for path, _ in net.named_layers()] == ["", "a", "a.deep", "b"]
    assert next(net.named_layers(skip_self=True)) == ("a", net.a)


def test_clear_grads_sets_none():
    net = Pair()
    ops.sum(net(ones(1, 3))).backward()
    assert all(param.grad is not None for param in net.params())
    net.clear_grads()
    assert all(param.grad is None for param in net.params())


def test_one_walk_serves_saving_and_loading_in_place():
    source, copy, saved = Pair().setup((3,)), Pair().setup((3,)), {}
    memory = copy.l1.weight.storage
    source.serialize(lambda name, variable: saved.update({name: variable.numpy()}))
    copy.serialize(lambda name, variable: saved[name])
    assert copy.l1.weight.storage is memory
    assert (copy(ones(1, 3)).numpy() == source(ones(1, 3)).numpy()).all()


def test_loading_before_setup_gives_shapes_and_values_that_setup_keeps_or_refuses():
    def make():
        return Holder(conv=layers.Conv2d(3, 2), norm=layers.BatchNorm2d())

    source, x = make(), engine.tensor(np.arange(64, dtype=np.float32).reshape(2, 2, 4, 4))
    source(x)
    copy, conflicting = make(), make()
    for net in (copy, conflicting):
        net.set_states(source.get_states())
    assert (copy.conv.weight.shape, copy.norm.num_batches_tracked.numpy()) == ((3, 2, 2, 2), 1)
    assert (copy.setup((2, 4, 4)).eval()(x).numpy() == source.eval()(x).numpy()).all()
    with pytest.raises(ShapeError, match="`conv`"):
        conflicting.setup((5, 4, 4))


def test_keys_match_whole_and_a_partial_load_says_what_it_did():
    net = Holder(l1=Gain(), l10=Gain()).setup((1,))
    before = net.get_states()
    report = net.set_states({"l10.gain": [7], "l100.gain": [1]}, strict=False)
    assert (report.loaded, report.missing, report.unused) == (["l10.gain"], ["l1.gain"], ["l100.gain"])
    assert net.get_states() == {**before, "l10.gain": 7}
    with pytest.raises(EngineError, match="do not fit"):
        net.set_states({"other": [1]}, strict=False)


def test_everything_is_checked_before_anything_is_written_and_nothing_is_broadcast():
    net = Pair().setup((3,))
    before = net.get_states()
    with pytest.raises(EngineError) as caught:
        net.set_states(
            {"l1.weight": np.zeros((4, 3)), "l1.bias": np.zeros(1), "l2.weight": np.zeros((2, 4)), "x": 0}
        )
    report = caught.value.report
    assert (report.missing, report.unused, report.misshapen) == (["l2.bias"], ["x"], ["l1.bias"])
    assert all(
        name in str(caught.value) for name in ("`l2.bias`", "`x`", "`l1.bias` is 1 where the model has 4")
    )
    with pytest.raises(EngineError, match="cannot take"):
        net.set_states({name: values * 0 for name, values in before.items()} | {"l2.bias": ["a", "b"]})
    assert all((net.get_states()[name] == values).all() for name, values in before.items())
