"""One engine of each kind for a module, with the images `box` (weir, a policy) and `bare`."""

import pytest

from testnet.engines import Docker, Podman


def with_images(engine):
    with engine:
        engine.import_image("box", files={"/etc/egress/allowlist.txt": "allowed.example\n"})
        engine.import_image("bare", weir=False)
        yield engine


@pytest.fixture(scope="module")
def docker(net):
    yield from with_images(Docker(net))


@pytest.fixture(scope="module")
def podman(net):
    yield from with_images(Podman(net))
