import pytest


@pytest.fixture(autouse=True)
def fresh_seed_for_pytorch():
    """Its layers then start from the same weights, whichever tests ran before."""
    pytest.importorskip("torch").manual_seed(0)
