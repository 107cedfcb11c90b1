"""Every name, option, variable, route, topic and record field that has been documented. Add to it; take nothing out.

A site's keys, routes and topics are pinned by tests/cli/test_site.py.
"""

import inspect
import json
import re
from contextlib import closing

import pytest
import rig
from helpers import records
from prometheus_client.parser import text_string_to_metric_families

import edgeunidg

CAMERA = "--source --crop --max-fps --camera-password --camera-fingerprint --camera-timeout=5.0 --decoder=auto"
LEARNING = "--learn-batch=32 --gradients=all"
TRAINING = """--pretrained --no-pretrained --size --steps --lr --batch-size --penalty --average
    --no-average --device=auto"""
TIMED = "--backbone=mobilenetv3_small_100 --size --model --device=auto"
COMMANDS = {
    "": "--version",
    "demo": "--out=demo-output --steps=400 --digits=450 --device=auto --seed=0",
    "train": f"""{TRAINING} --data --out --holdout --backbone --trainer=erm --batch-norm=training --flip --no-flip
        --group --workers --seed=0 --probe --teacher --unlabelled --layout=auto --balance --mixed-precision""",
    "import": "--out --data --holdout --device=auto --seed=0 --classes --size --layout=auto",
    "stream": f"""{CAMERA} {LEARNING} --model --method=unidg-live --smooth --no-smooth --labels --out --video --show
        --max-frames --batch-size --lr --adapt-budget=0.5 --reference=auto --mixed-precision --no-mixed-precision
        --graphs --no-graphs --compile --device=auto --seed=0 --state --save-every=600.0 --freeze --no-freeze
        --changes-only --no-changes-only --min-confidence=0.0 --keep=5 --serve --token --max-frame-age
        --mqtt --mqtt-topic --mqtt-password --config --skip-still --no-skip-still
        --ask --no-ask --remote-teaching --no-remote-teaching --examples-room=500.0 --retrain-after --retrain-data
        --mqtt-discovery --no-mqtt-discovery --mqtt-discovery-prefix=homeassistant --teacher --teacher-budget=0.1
        --follow --wait-for-camera --align --no-align --classes --backbone --start-time --frame-interval
        --history-days=400.0 --max-file-size=100.0 --turn --levels""",
    "history": "DIR --name --camera --from --to --by --format=table",
    "bench history": "--bays=40 --days=365 --changes=12",
    "start": "--config=site.toml --backbone --serve --token --mqtt",
    "backup": "--out --config=site.toml --state --secrets",
    "restore": "ZIP --config=site.toml --state",
    "teach": "--label --state --who --examples-room=500.0",
    "withdraw": "--state",
    **dict.fromkeys(("class add", "class rename", "class delete", "class restore"), "--state"),
    "bench sites": "--regions --draws=3 --frigate --cost --backbone --out=runs/sites --seed=0",
    "retrain": "--model --state --data --device=auto --seed=0",
    "state accept-view": "DIR --camera",
    "state revert": "DIR --to",
    "export": "--model --out --state",
    "capture": f"{CAMERA} --out --count=200 --difference=12",
    "doctor": "--source --camera-password --camera-fingerprint",
    "data": "--out=data",
    **dict.fromkeys(("state show", "state freeze", "state unfreeze", "state reset"), "DIR"),
    "bench speed": f"""{TIMED} {LEARNING} --batch-size=32 --source --max-frames --methods=none,tent,unidg,unidg-live
        --rounds --reference=auto --compile --out=runs/speed --json""",
    "bench memory": f"{TIMED} --method=unidg-live --frames=100000 --camera",
    "bench streams": f"""{LEARNING} --model --data --labels --held-out --domains --scenarios --methods=unidg-live
        --limit --lr --precision=auto --out=runs/streams --device=auto --seed=0 --foreign --budgets --plans
        --retrain-data --trunk --regions --teacher""",
    "bench domainbed": f"""{TRAINING} --data --methods=all --targets --seeds=0,1,2 --selection=fixed --analyses --model
        --held-out --backbones=mobilenet-v3 --trainers=erm --batch-norm=frozen --limit --out=runs/domainbed
        --steps=5001 --lr=5e-05 --batch-size=32 --parallel=1 --ray --gpu-share=1.0 --sigmas --afterwards""",
}
KEYWORDS = {
    **{"method": "unidg-live", "smooth": True, "compare": False, "max_frames": None, "batch_size": None, "lr": None},
    **{"adapt_budget": 0.5, "learn_batch": 32, "gradients": "all", "seed": 0, "device": "auto", "reference": "auto"},
    **{"mixed_precision": True, "graphs": True, "compile": False, "on_event": None, "state": None, "save_every": 600},
    **{"freeze": False, "crop": None, "max_fps": None, "camera_password": None, "camera_timeout": 5, "decoder": "auto"},
    **{"skip_still": True, "ask": False, "examples_room": 500, "retrain_after": None, "retrain_data": None},
    **{"teacher": None, "teacher_budget": 0.1, "follow": False, "wait_for_camera": False, "align": True},
    "camera_fingerprint": None,
}
CALLS = {
    "stream": "source model",
    "Stream": "source model",
    "train": "data recipe device workers on_step on_progress resume",
    "Predictor": "model",
    "Recipe": "backbone pretrained size steps lr batch_size flip holdout group seed trainer penalty batch_norm average"
    " probe teacher unlabelled layout balance mixed_precision",
    "import_model": "name data holdout device seed classes size layout",
    "load_model": "path",
    "save_model": "model path",
    "export": "model folder state",
    "Frame": "image index time source",
    "Event": "kind detail frame time source camera region status",
    "Origin": "time source frame camera region predicted audit who taught frozen model_label",
    "Question": "id image origin",
    "Example": "id label path origin",
    "Accuracy": "value low high audits",
    "Retrained": "accepted version examples tested before after detail",
    "Prediction": "frame label confidence top_k latency_ms frozen_label shift camera region status",
}
RECORD = {"frame", "time", "source", "label", "confidence", "top_k", "latency_ms", "shift", "frozen_label"}
RECORD |= {"camera", "region", "status"}
EVENT = {"event", "detail", "frame", "time", "source", "camera"}
COLUMNS = "frame,time,source,label,confidence,latency_ms,shift,frozen_label,event,detail"


def has(thing, names):
    return all(hasattr(thing, name) for name in names.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_options_and_their_defaults(cli, command):
    entries = [" ".join(entry.split()) for entry in re.split(r"\n(?=  \S)", cli(*command.split(), "--help").out)]
    for flag, _, default in (option.partition("=") for option in COMMANDS[command].split()):
        (entry,) = [entry for entry in entries if flag in re.match(r"(\S+( / \S+)?)?", entry)[0].split()]
        assert not default or f"default:{default}" in entry.replace(" ", "")


@pytest.mark.parametrize("name", CALLS)
def test_arguments_and_their_order(name):
    assert (
        list(inspect.signature(getattr(edgeunidg, name)).parameters)[: len(CALLS[name].split())] == CALLS[name].split()
    )


def test_a_stream_s_keywords_and_attributes(scene):
    parameters, events = inspect.signature(edgeunidg.stream).parameters, []
    assert {name: parameters[name].default for name in KEYWORDS} == KEYWORDS
    options = KEYWORDS | {"compare": True, "max_frames": 40, "lr": 1e30, "learn_batch": 8, "on_event": events.append}
    with edgeunidg.stream(source=scene.video, model=scene.model_file, **options) as stream:
        prediction, *_ = stream
    assert isinstance(stream, edgeunidg.Stream) and has(stream, "stop accept_view close fps device reference")
    assert isinstance(prediction, edgeunidg.Prediction) and isinstance(prediction.frame, edgeunidg.Frame)
    assert prediction.record().keys() >= RECORD and prediction.record()["top_k"][0].keys() == {"label", "confidence"}
    assert isinstance(events[0], edgeunidg.Event) and events[0].record().keys() >= EVENT
    assert "label" not in events[0].record() and isinstance(stream.summary(), edgeunidg.Summary)
    assert has(stream.summary(), "frames seconds fps latency_p50_ms latency_p99_ms steps learnt learn_seconds")
    assert has(stream.summary(), "dropped skipped rollbacks shift peak_shift outages resumed_steps frozen")
    assert has(stream.summary(), "examples questions accuracy version")


def test_a_predictor_s_keywords_and_attributes(scene):
    sources = {"max_frames", "crop", "max_fps", "camera_password", "camera_timeout", "decoder"}
    sources |= {"follow", "wait_for_camera", "align", "camera_fingerprint"}
    expected = {name: x for name, x in KEYWORDS.items() if name not in sources} | {"adapt_budget": None}
    parameters = inspect.signature(edgeunidg.Predictor).parameters
    assert {name: parameters[name].default for name in expected} == expected
    with edgeunidg.Predictor(model=scene.model_file, **expected) as predictor:
        assert has(predictor, "classes device reference close version")
        assert has(predictor, "teach withdraw examples questions accuracy retrain revert")
        assert has(predictor, "add_class rename_class delete_class")
        image = scene.model.blank(1)[0].numpy()
        assert predictor.predict(image=image).label == predictor.predict_batch(images=[image])[0].label


def test_what_training_and_exporting_return(scene, tmp_path):
    trained = edgeunidg.train(scene.data, edgeunidg.Recipe(backbone="test_resnet", pretrained=False, size=16, steps=1))
    assert has(trained, "best_step steps holdout") and has(trained.validation, "accuracy correct total")
    assert isinstance(trained.model, edgeunidg.Classifier) and has(trained.model, "classes resize features")
    assert all(has(file, "path errors") for file in edgeunidg.export(trained.model, tmp_path))
    assert issubclass(edgeunidg.UserError, Exception)


@pytest.mark.parametrize("place", ["environment", "file"])
def test_every_option_of_stream_is_a_variable_and_a_key(cli, scene, tmp_path, monkeypatch, place):
    flags = dict(option[2:].partition("=")[::2] for option in COMMANDS["stream"].split() if "--no-" not in option)
    values = {name: value or "false" for name, value in flags.items() if name != "config"}
    values |= {"source": scene.video, "model": scene.model_file, "labels": scene.labels, "crop": "0,0,1,1"}
    values |= {"out": tmp_path / "r.csv", "video": tmp_path / "v.mp4", "state": tmp_path / "state", "serve": 0}
    values |= {"max-frames": 3, "batch-size": 2, "lr": 1e-4, "max-fps": 5, "max-frame-age": 3}
    values |= {"retrain-after": 10, "retrain-data": scene.data, "teacher": scene.model_file}
    values |= {"start-time": "2025-03-30 08:00", "frame-interval": 0.05, "turn": 180, "levels": "7800,8400"}
    values["camera-fingerprint"] = "ab" * 32
    values["mqtt"] = f"mqtt://box@127.0.0.1:{rig.free_port()}"
    if place == "file":
        (tmp_path / "c.toml").write_text("".join(f"{key} = '{value}'\n" for key, value in values.items()))
        values = {"config": tmp_path / "c.toml"}
    for name, value in values.items():
        monkeypatch.setenv(f"EDGEUNIDG_{name.upper().replace('-', '_')}", str(value))
    report = cli("stream").err
    assert "no option" not in report and "on 3 labelled frames" in report and "?token=" in report
    header, *rows = (tmp_path / "r.csv").read_text().splitlines()
    assert header.startswith(COLUMNS) and [row.split(",")[0] for row in rows] == ["0", "4", "8"]
    assert (tmp_path / "v.mp4").exists() and list(tmp_path.glob("state/state-00000001.safetensors"))


def test_routes_metrics_and_topics_of_a_single_source(mjpeg, scene, tmp_path):
    def is_outage(event):
        return event["event"] == "outage"

    with closing(rig.Broker(tmp_path)) as broker:
        broker.start()
        outputs = ["--serve", 0, "--mqtt", broker.url, "--mqtt-topic", "a/b", "--out", tmp_path / "r.jsonl"]
        with (
            closing(rig.Listener(broker)) as listener,
            rig.Running("--source", mjpeg.url, "--model", scene.model_file, *outputs) as run,
        ):
            run.until(lambda: listener.heard("a/b/record") and run.get("/healthz") == (200, b"ok\n"))
            assert run.get("/frame.jpg")[1].startswith(b"\xff\xd8") and b"<html" in run.get("/")[1]
            mjpeg.on = False
            outages = run.until(lambda: [x for x in map(json.loads, listener.heard("a/b/event")) if is_outage(x)])
            run.until(lambda: listener.heard("a/b/availability")[-1] == "offline")
            status, metrics = json.loads(run.get("/status")[1]), run.get("/metrics")[1].decode()
            assert run.end() == 0
    assert status.keys() >= {"healthy", "outage", "frame_age", "fps", "steps", "prediction", "events"}
    for record in (status["prediction"], json.loads(listener.heard("a/b/record")[0])):
        assert record.keys() >= RECORD - {"frozen_label"}
    for event in (next(filter(is_outage, status["events"])), outages[0]):
        assert event.keys() >= EVENT and event in records((tmp_path / "r.jsonl").read_text())
    assert {topic for topic, _ in listener.messages} == {
        f"a/b/{x}" for x in ["label", "record", "availability", "event", "status", "state", "since"]
    }
    series = {(s.name, *s.labels) for family in text_string_to_metric_families(metrics) for s in family.samples}
    gauges = ["confidence", "shift", "fps", "frame_age_seconds", "healthy", "adaptation_steps", "dropped_frames"]
    gauges += ["examples", "questions", "model_version", "audits", "accuracy", "accuracy_low", "accuracy_high"]
    assert series >= {
        *((f"edgeunidg_{name}",) for name in gauges),
        *[("edgeunidg_predictions_total", "label"), ("edgeunidg_events_total", "kind"), ("edgeunidg_status", "status")],
        *[("edgeunidg_latency_seconds_bucket", "le"), ("process_resident_memory_bytes",)],
    }
