from unittest.mock import patch

import pytest


@pytest.fixture(scope="module", autouse=True)
def empty_loss_plot():
    """Plotting takes longer than a tiny run. The runs in subprocesses test it."""
    with patch("model.training.report._plot_curves", return_value=b""):
        yield
