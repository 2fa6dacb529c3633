import pytest

import vaeprobe


@pytest.fixture(scope="session")
def whole_report():
    return vaeprobe.report("ref:LSTM-max-LSTM-PreAE", limit=100, samples=32, per_class="5,50", cache=False)
