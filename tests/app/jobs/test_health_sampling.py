from types import SimpleNamespace

from app.jobs import health_sampling


def test_compiling_does_not_put_off_the_second_look(monkeypatch):
    clock = iter([0.0, 8.0])
    monkeypatch.setattr(health_sampling, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    sampler = health_sampling.HealthSampler()
    sampler.count_compiling(5.0)
    assert sampler.is_due(wanted=True)
    sampler.sample(SimpleNamespace(step=1, health=list))

    sampler.count(15.0, steps=150)
    assert not sampler.is_due(wanted=True)
    sampler.count(6.0, steps=60)
    assert sampler.is_due(wanted=False)
