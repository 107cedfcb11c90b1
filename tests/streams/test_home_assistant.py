"""Discovery, values, TLS and shared brokers, against Mosquitto."""

import json
import math
import signal
import subprocess
from contextlib import ExitStack, closing, contextmanager

import pytest
import rig
from helpers import ROOT, wait_for
from prometheus_client.parser import text_string_to_metric_families

from edgeunidg import UserError
from edgeunidg.runtime.site_file import parse_site
from edgeunidg.streams.sinks.broker import Broker
from edgeunidg.streams.sinks.device_classes import UNITS, device_class

HOME_PYTHON = ROOT / ".tools/home-assistant/bin/python"
WATER = (
    "[cameras.cellar.values.water]\ndigits = ['d0', 'd1', 'd2']\ndecimals = 1\nunit = 'm³'\ndevice-class = 'water'\n"
)
SEVENS = "[cameras.cellar.values.sevens]\ncount = '7'\n"


@pytest.fixture
def broker(tmp_path):
    with closing(rig.Broker(tmp_path)) as broker:
        broker.start()
        yield broker


@pytest.fixture
def listener(broker):
    with closing(rig.Listener(broker)) as listener:
        wait_for(lambda: listener.publish("hello", ""))
        yield listener


@pytest.fixture
def configs(listener):
    return lambda: [(topic, json.loads(x or "{}")) for topic, x in listener.messages if topic.endswith("/config")]


@pytest.fixture
def entities(configs):
    return lambda: {x.get("name"): x for one in dict(configs()).values() for x in one.get("components", {}).values()}


@pytest.fixture
def running(broker, exported, tmp_path):
    def start(camera, text, *more):
        (site := tmp_path / "site.toml").write_text(text, "utf-8")
        options = ["--mqtt", broker.url, "--mqtt-discovery", "--remote-teaching", "--state", tmp_path, "--max-fps", 10]
        return rig.Running("--config", site, "--source", camera.url, "--model", exported, *options, *more)

    return start


def test_entities_follow_the_classes_and_the_site(listener, mjpeg, running, configs, entities):
    gate = "[cameras.yard.regions.gate]\ncrop = '0,0,0.1,0.1'\nclasses = ['None']\n"
    with running(mjpeg, gate + "[cameras.yard.regions.bay]\n[cameras.door]\nmin-confidence = 1\n") as run:
        run.until(lambda: len(entities()) == 15 and listener.heard(entities()["gate picture"]["image_topic"]))
        state, unsure = (entities()[name]["state_topic"] for name in ("gate", "State"))
        assert json.loads(run.until(lambda: listener.heard(unsure))[0])["label"] is None
        listener.publish(entities()["gate teach"]["command_topic"], "None (class)")
        run.until(lambda: json.loads(listener.heard(state)[-1])["label"] == "None (class)")
        listener.messages.clear()
        listener.publish("homeassistant/status", "online")
        run.until(lambda: len(entities()) == 15)
        bay = entities()["bay"]["state_topic"]
    with running(mjpeg, gate) as run:
        run.until(lambda: len(entities()) == 5 and None not in entities() and listener.heard(bay)[-1] == "")
    removals = [x for _, config in configs() for x in config.get("components", {}).values() if len(x) == 1]
    assert len(removals) == 5 and sorted(map(bool, dict(configs()).values())) == [False, True]


def test_a_value_is_the_same_everywhere(listener, mjpeg_meter, running, entities):
    def told(name):
        """Its state, by each output."""
        retained, families = dict(listener.messages), text_string_to_metric_families(run.get("/metrics")[1].decode())
        (gauge,) = (
            x.value for f in families if f.name == "edgeunidg_value" for x in f.samples if x.labels["name"] == name
        )
        (page,) = (x["record"] for x in run.api("site")["cameras"][0]["values"] if x["name"] == name)
        status = json.loads(run.get("/status")[1])["cameras"]["cellar"]["values"][name]
        record, state, since = (retained[f"a/cellar/{name}/{topic}"] for topic in ("record", "state", "since"))
        records = [page or {}, status or {}, json.loads(record)]
        return {x.get("since") for x in records} == {float(since or 0)} and {
            *(x["state"] for x in records),
            None if math.isnan(gauge) else gauge,
            None if state == "unknown" else float(state),
            json.loads(retained.get(entities()[name]["state_topic"], "{}")).get("value", "nothing"),
        }

    def refusal(command, **fields):
        status, answer = run.post(f"/{command}", fields)
        assert status == 400
        return json.loads(answer)["error"]

    with running(mjpeg_meter, mjpeg_meter.regions + WATER + SEVENS, "--serve", 0, "--mqtt-topic", "a") as run:
        run.until(lambda: "water" in entities() and listener.heard("a/cellar/sevens/record"))
        run.until(lambda: told("water") == {17.2} and told("sevens") == {1})
        kinds = [
            [entities()[name].get(key) for key in ("state_class", "device_class", "unit_of_measurement")]
            for name in ("water", "sevens")
        ]
        assert kinds == [["total_increasing", "water", "m³"], ["measurement", None, None]]
        assert listener.heard("a/cellar/water/status")[-1] == "ok"

        mjpeg_meter.on = False
        run.until(lambda: told("water") == told("sevens") == {None})
        mjpeg_meter.on = True
        run.until(lambda: told("water") == {17.2})

        assert "Did you mean 'water'" in refusal("set-reading", name="watr", reading=1)
        assert "cannot read '1.25'" in refusal("set-reading", reading=1.25) and "no reading" in refusal("set-reading")
        assert "water needs the class '7'" in refusal("rename-class", label=7, to="seven")
        assert json.loads(run.post("/set-reading", {"reading": 17.2})[1]) == {"name": "water", "reading": 17.2}
        listener.publish("a/cellar/water/set-reading", "17,3")
        assert json.loads(run.until(lambda: listener.heard("a/cellar/water/reply"))[0])["reading"] == 17.3
        run.until(lambda: told("water") == {17.3})
        assert run.end() == 0 and "Value water: 17.3 m³" in "".join(run.log)
        wait_for(lambda: listener.heard("a/cellar/water/state")[-1] == "unknown")
    sevens = entities()["sevens"]["state_topic"]
    with running(mjpeg_meter, mjpeg_meter.regions + WATER, "--mqtt-topic", "a") as run:
        run.until(lambda: listener.heard(sevens)[-1] == "" and "sevens" not in entities() and "water" in entities())


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("unit = 'kWh'", "energy"),
        ("unit = 'm³'", "volume"),
        ("unit = 'coins'", None),
        ("unit = '°C'\nrising = false", "temperature"),
        ("unit = '%'\nrising = false", None),
        ("unit = 'm3'\ndevice-class = 'gas'", "'values.v.unit': for gas"),
        ("unit = '°C'\ndevice-class = 'temperature'", "'values.v.device-class' cannot be 'temperature' for a rising"),
    ],
)
def test_a_device_class_suits_its_unit(keys, expected, tmp_path):
    try:
        found = device_class(parse_site(f"[regions.a]\n[values.v]\ndigits = ['a']\n{keys}", tmp_path).values["v"])
    except UserError as error:
        found = str(error)[: len(expected)]
    assert found == expected


@pytest.mark.parametrize("topic", [[], ["--mqtt-topic", "shared"]])
def test_two_processes_on_one_host(broker, listener, mjpeg, exported, topic):
    def availability():
        return {name: x for name, x in listener.messages if name.endswith("availability")}

    options = ["--source", mjpeg.url, "--model", exported, "--mqtt", broker.url, "--max-fps", 5, "--out", "-", *topic]
    with rig.Running(*options) as first:
        (own,) = first.until(lambda: [name for name, x in availability().items() if x == "online"])
        online = listener.messages.index((own, "online"))
        with rig.Running(*options) as second:
            second.until(lambda: len(second.records) > 5)
            heard = len(listener.messages)
            second.end(signal.SIGKILL)
        first.until(lambda: "offline" in [x for _, x in listener.messages[heard:]] and availability()[own] == "online")
        assert topic or (own, "offline") not in listener.messages[online:]


def test_trouble_with_tls_is_named(broker, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = [
        "req",
        "-x509",
        "-nodes",
        "-newkey",
        "rsa:2048",
        "-subj",
        "/CN=box",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run(
        [rig.program("openssl"), *request, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    (tmp_path / "tls").mkdir()
    with ExitStack() as stack:
        secure = stack.enter_context(closing(rig.Broker(tmp_path / "tls", f"certfile {certificate}\nkeyfile {key}\n")))
        secure.start()

        def outcome(url):
            with closing(Broker(url, None, "a")) as client:
                return wait_for(lambda: client.trouble or client.connected)

        assert "certificate that is refused: self" in outcome(secure.url.replace("mqtt", "mqtts"))
        assert "give mqtts://" in outcome(secure.url)
        assert "give mqtt://" in outcome(broker.url.replace("mqtt", "mqtts"))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert outcome(secure.url.replace("mqtt", "mqtts")) is True


@pytest.fixture
def home(broker, tmp_path):
    if not HOME_PYTHON.exists():
        pytest.skip("`make test-home-assistant` installs Home Assistant")

    @contextmanager
    def start():
        line = [
            HOME_PYTHON,
            ROOT / "tests/streams/real_home.py",
            tmp_path / "home",
            broker.port,
            rig.free_port(),
            rig.PASSWORD,
        ]
        with subprocess.Popen(
            list(map(str, line)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:

            def states(option=""):
                print(option, file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield states

    return start


@pytest.mark.slow
def test_a_real_home_assistant(mjpeg, running, home):
    gate = "[cameras.yard.regions.gate]\ncrop = '0,0,0.1,0.1'\nclasses = ['van']\n"
    with home() as states:
        with running(mjpeg, gate + "[cameras.yard.regions.bay]\n[cameras.door]\nmin-confidence = 1\n") as run:
            run.until(lambda: len(found := states()) == 15 and "unavailable" not in found.values())
            run.until(lambda: states()["sensor.door_status"] != "unknown" != states()["image.yard_gate_picture"])
            assert states("van")["sensor.door_state"] == "unknown"
            run.until(lambda: states()["sensor.yard_gate"] == "van")
        wait_for(lambda: set(states().values()) == {"unavailable"})
        run = running(mjpeg, gate)
        run.until(lambda: len(found := states()) == 5 and found["sensor.yard_gate"] == "van")
    with run, home() as states:
        run.until(lambda: len(found := states()) == 5 and found["sensor.yard_gate"] == "van")


@pytest.mark.slow
def test_values_in_a_real_home_assistant(mjpeg_meter, running, home):
    with home() as states:
        with running(mjpeg_meter, mjpeg_meter.regions + WATER + SEVENS) as run:
            run.until(lambda: [states().get(f"sensor.cellar_{name}") for name in ("water", "sevens")] == ["17.2", "1"])
        with running(mjpeg_meter, mjpeg_meter.regions + WATER) as run:
            run.until(
                lambda: "sensor.cellar_sevens" not in (found := states()) and found["sensor.cellar_water"] == "17.2"
            )
    check = """
import json, sys
from homeassistant.components.sensor.const import DEVICE_CLASS_STATE_CLASSES, DEVICE_CLASS_UNITS
for kind, classes in json.load(sys.stdin).items():
    for name, units in classes.items():
        assert kind in DEVICE_CLASS_STATE_CLASSES[name] and set(units.split()) <= DEVICE_CLASS_UNITS[name], name
"""
    subprocess.run([HOME_PYTHON, "-c", check], input=json.dumps(UNITS), text=True, check=True)
