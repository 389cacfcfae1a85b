"""Each node keeps the features of frozen layers for itself."""

from tests.cluster.nodes import HEAD
from tests.support.data import assert_identical
from tests.support.frozen import frozen_model, image_zip, rows_computed

NODES, IMAGES = (HEAD, "second"), 60


def trained(api, times):
    model, dataset = api.model(frozen_model()), api.dataset(image_zip(IMAGES))
    return [api.train(model, dataset, "label", epochs=2, replicas=2) for _ in range(times)]


def test_replicas_on_two_nodes_fill_a_cache_on_each_which_the_next_job_reads(cluster, ray_server, work, api):
    for name in NODES:
        cluster.start(name)
    work.await_nodes(*NODES)
    jobs = trained(work.api, 2)
    assert [rows_computed(work.api, job) for job in jobs] == [IMAGES, 0]
    assert [len(list(cluster.cache(name).glob("features/*/filled"))) for name in NODES] == [1, 1]
    assert not list(ray_server.data_dir.glob("feature-cache/*/filled"))
    (twin,) = trained(api, 1)
    for job in jobs:
        assert_identical(work.api.weights(job["last_checkpoint_id"]), api.weights(twin["last_checkpoint_id"]))
