"""A picture that is not the scene leaves no trace in a method that learns from all that it is given."""

import numpy as np
import pytest
from helpers import pictures, tiny_model

import edgeunidg
from edgeunidg.sensing.history import History


@pytest.mark.parametrize("method", ["tent", "t3a"])
def test_it_gets_its_status_and_changes_neither_the_others_nor_the_state(method):
    def played(images, faults):
        with edgeunidg.Predictor(tiny_model(), method=method, smooth=False, device="cpu") as predictor:
            runner = predictor._runner
            results = runner([[image] for image in images], [History(runner.config)], faults)
            return [result for (result,) in results], runner.backend.state()

    images, faults = list(pictures(12).numpy()), [None, "damaged", None] * 4
    results, state = played(images, faults)
    expected, clean = played([x for x, fault in zip(images, faults, strict=True) if not fault], [None] * 8)
    assert [x.status for x in results[1::3]] == ["damaged"] * 4
    assert [x.top_k for x in results if x.status != "damaged"] == [x.top_k for x in expected]
    assert all(np.array_equal(state[name], clean[name]) for name in clean if name.startswith("adapter."))
