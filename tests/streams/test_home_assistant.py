"""Discovery, TLS and shared brokers, against Mosquitto."""

import json
import signal
import subprocess
from contextlib import ExitStack, closing, contextmanager

import pytest
import rig
from helpers import ROOT, wait_for

from edgeunidg.streams.sinks.broker import Broker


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


def test_entities_follow_the_classes_and_the_site(broker, listener, mjpeg, exported, tmp_path):
    def configs():
        return [(topic, json.loads(x or "{}")) for topic, x in listener.messages if topic.endswith("/config")]

    def entities():
        latest = dict(configs()).values()
        return {x.get("name"): x for config in latest for x in config.get("components", {}).values()}

    def running(text):
        (tmp_path / "site.toml").write_text(text)
        options = ["--mqtt", broker.url, "--mqtt-discovery", "--remote-teaching", "--state", tmp_path, "--max-fps", 10]
        return rig.Running("--config", tmp_path / "site.toml", "--source", mjpeg.url, "--model", exported, *options)

    gate = "[cameras.yard.regions.gate]\ncrop = '0,0,0.1,0.1'\nclasses = ['None']\n"
    with running(gate + "[cameras.yard.regions.bay]\n[cameras.door]\nmin-confidence = 1\n") as run:
        run.until(lambda: len(entities()) == 15 and listener.heard(entities()["gate picture"]["image_topic"]))
        state, unsure = (entities()[name]["state_topic"] for name in ("gate", "State"))
        assert json.loads(run.until(lambda: listener.heard(unsure))[0])["label"] is None
        listener.publish(entities()["gate teach"]["command_topic"], "None (class)")
        run.until(lambda: json.loads(listener.heard(state)[-1])["label"] == "None (class)")
        listener.messages.clear()
        listener.publish("homeassistant/status", "online")
        run.until(lambda: len(entities()) == 15)
        bay = entities()["bay"]["state_topic"]
    with running(gate) as run:
        run.until(lambda: len(entities()) == 5 and None not in entities() and listener.heard(bay)[-1] == "")
    removals = [x for _, config in configs() for x in config.get("components", {}).values() if len(x) == 1]
    assert len(removals) == 5 and sorted(map(bool, dict(configs()).values())) == [False, True]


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


@pytest.mark.slow
def test_a_real_home_assistant(broker, mjpeg, exported, tmp_path):
    if not (python := ROOT / ".tools/home-assistant/bin/python").exists():
        pytest.skip("`make test-home-assistant` installs Home Assistant")

    @contextmanager
    def home():
        line = [
            python,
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

    def running(text):
        (tmp_path / "site.toml").write_text(text)
        options = ["--mqtt", broker.url, "--mqtt-discovery", "--remote-teaching", "--state", tmp_path, "--max-fps", 10]
        return rig.Running("--config", tmp_path / "site.toml", "--source", mjpeg.url, "--model", exported, *options)

    gate = "[cameras.yard.regions.gate]\ncrop = '0,0,0.1,0.1'\nclasses = ['van']\n"
    with home() as states:
        with running(gate + "[cameras.yard.regions.bay]\n[cameras.door]\nmin-confidence = 1\n") as run:
            run.until(lambda: len(found := states()) == 15 and "unavailable" not in found.values())
            run.until(lambda: states()["sensor.door_status"] != "unknown" != states()["image.yard_gate_picture"])
            assert states("van")["sensor.door_state"] == "unknown"
            run.until(lambda: states()["sensor.yard_gate"] == "van")
        wait_for(lambda: set(states().values()) == {"unavailable"})
        run = running(gate)
        run.until(lambda: len(found := states()) == 5 and found["sensor.yard_gate"] == "van")
    with run, home() as states:
        run.until(lambda: len(found := states()) == 5 and found["sensor.yard_gate"] == "van")
