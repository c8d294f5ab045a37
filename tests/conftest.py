import pytest


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Tests neither read the user's compiled simulations nor add to them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("C4ML_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
