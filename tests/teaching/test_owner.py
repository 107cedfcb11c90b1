"""Every way of teaching reaches the one queue."""

import gc
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import command, wait_for, write_image

import edgeunidg
from edgeunidg.teaching import learner


def test_the_command_line_hands_its_label_to_the_running_predictor(exported, frames, tmp_path):
    state, file = tmp_path / "state", write_image(tmp_path / "red.png")
    with edgeunidg.Predictor(exported, state=state, device="cpu") as predictor:
        subprocess.run(command("teach", file, "--label", "stop", "--state", state), check=True)
        assert [(x.label, x.origin.who) for x in predictor.examples()] == [("stop", "command line")]
        slip = subprocess.run(command("teach", file, "--label", "stpo", "--state", state), capture_output=True)
        assert slip.returncode == 2 and b"Did you mean 'stop'" in slip.stderr
        subprocess.run(command("class", "rename", "stop", "red", "--state", state), check=True)
        assert predictor.classes[-1] == "red" and not list(state.glob("command-*"))


def test_what_is_moved_by_hand_is_followed(exported, frames, tmp_path):
    with edgeunidg.Predictor(exported, state=tmp_path, device="cpu") as predictor:
        folder = predictor.teach(frames[0], "cat").path.parent
        folder.rename(folder.with_name("dog"))
        wait_for(lambda: predictor.predict(frames[0]).label == "dog")
        shutil.rmtree(folder.parent)
        wait_for(lambda: not predictor.examples())


def test_labels_from_many_threads_all_arrive_and_each_picture_has_one(exported, frames, tmp_path):
    with edgeunidg.Predictor(exported, state=tmp_path, device="cpu") as predictor, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: predictor.teach(frames[number % 10 * 10], str(number % 7)), range(80)))
        assert sorted(x.path for x in predictor.examples()) == sorted(tmp_path.glob("examples/*/*.png"))
        assert len(predictor.examples()) == 10


def test_frames_flow_while_the_head_is_fitted(exported, frames, monkeypatch):
    fitting, may_end, fit = threading.Event(), threading.Event(), learner.fit

    def slow(*arguments):
        fitting.set()
        may_end.wait()
        return fit(*arguments)

    with edgeunidg.Predictor(exported, device="cpu", adapt_budget=0.5) as predictor, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(learner, "fit", slow)
        taught = pool.submit(predictor.teach, frames[0], "cat")
        fitting.wait()
        try:
            assert "cat" not in {predictor.predict(frame).label for frame in frames[:40]}
        finally:
            may_end.set()
        assert taught.result() and predictor.predict(frames[0]).label == "cat"


def test_a_predictor_that_is_let_go_of_frees_its_folder(exported, tmp_path):
    predictor = edgeunidg.Predictor(exported, state=tmp_path, device="cpu")
    with pytest.raises(edgeunidg.UserError, match="in use"):
        edgeunidg.Predictor(exported, state=tmp_path, device="cpu")
    del predictor
    gc.collect()
    edgeunidg.Predictor(exported, state=tmp_path, device="cpu").close()
