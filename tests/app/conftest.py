import pytest

from tests.support.data import blobs, linear_model, noisy_model, npz

PETS = "kind,colour,weight,age\n" + "".join(
    f"{('cat', 'dog')[n % 2]},{('red', 'grey', 'black')[n % 3]},{4 + n % 2 * 9 + n % 5 / 2},{n % 7}\n"
    for n in range(60)
)


@pytest.fixture(scope="session")
def pets(api):
    return api.dataset(("pets.csv", PETS.encode()))


@pytest.fixture(scope="session")
def points(api):
    return api.dataset(npz(**blobs(200)))


@pytest.fixture(scope="session")
def digits(api):
    return api.create("/datasets/samples/digits")


@pytest.fixture(scope="session")
def linear(api):
    return api.model(linear_model())


@pytest.fixture(scope="session")
def noisy(api):
    return api.model(noisy_model())


@pytest.fixture(scope="session")
def pet_job(api, noisy, pets):
    """A finished job that tests may read but not change."""
    return api.train(noisy, pets, "kind", epochs=8, batch_size=18, optimizer={"type": "Adam", "lr": 0.02})
