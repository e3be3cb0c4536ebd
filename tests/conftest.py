import pytest
from hypothesis import HealthCheck, settings

import trainkit as tk
from trainkit.kernels.memory import buffers

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
buffers.poison = True


@pytest.fixture(autouse=True)
def fresh_seed_and_threads():
    threads = tk.get_num_threads()
    tk.manual_seed(0)
    yield
    tk.set_num_threads(threads)
