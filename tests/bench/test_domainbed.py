import csv
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from statistics import fmean, stdev

import psutil
import pytest
from helpers import command, tiny_model, wait_for, write_domains, write_image

import edgeunidg
from edgeunidg.bench.domainbed import jobs, local, sweep
from edgeunidg.bench.domainbed.catalogue import CATALOGUE
from edgeunidg.bench.domainbed.paper import _rows
from edgeunidg.bench.tables import Table
from edgeunidg.pictures.augment import DOMAINBED

TRAINING = ["--backbones", "test_resnet", "--no-pretrained", "--size", 32, "--steps", 2, "--batch-size", 4]
PACS = list(CATALOGUE[0].images)


@pytest.fixture
def here(monkeypatch):
    """Runs the jobs in this process, which saves starting one. Lists the jobs that ran."""
    ran = []

    def run(self, waiting):
        ran.extend(waiting)
        return ((job, jobs.execute(job, job.key())) for job in waiting)

    monkeypatch.setattr(local.Local, "run", run)
    monkeypatch.setattr(jobs, "_PLOTTED", 8)
    return ran


def give_models(folder, domains, classes=("c0", "c1")):
    for number, domain in enumerate(domains):
        model = tiny_model(classes=2)
        model.classes = classes
        model.head.bias.data += number * 1e-3
        edgeunidg.save_model(model, folder / f"{domain}.safetensors")
    return folder / "{domain}.safetensors"


@pytest.fixture
def bench(cli, tmp_path):
    """On PACS's domains with given models; the first two images of each class were held out."""
    data = write_domains(tmp_path / "data", PACS)
    listed = [f"{domain}/c{label}/{number}.png" for domain in PACS for label in (0, 1) for number in (0, 1)]
    (tmp_path / "held.txt").write_text("\n".join(listed))
    given = ["--model", give_models(tmp_path, PACS), "--held-out", tmp_path / "held.txt"]

    def run(*options, status=0):
        run.err = cli(
            "bench", "domainbed", "--data", data, *given, "--out", tmp_path / "out", *options, status=status
        ).err
        return status == 2 or json.loads((tmp_path / "out/results.json").read_text())["cells"]

    return run


def test_scores_are_those_of_a_stream_over_the_targets_80_percent(bench, here, tmp_path):
    cells = bench("--methods", "tent", "--targets", "photo,sketch")
    job = next(job for job in here if (job.method, job.target, job.seed) == ("tent", "photo", 1))
    validation, stream = job.streams(edgeunidg.load_model(job.model.path))
    assert {e.domain for e in stream} == {"photo"} and len(stream) == 16
    assert all(int(e.path.stem) > 1 for e in stream) and stream != sorted(stream, key=lambda e: e.path)
    assert len(validation) == 12 and all(e.domain != "photo" and int(e.path.stem) < 2 for e in validation)
    (tmp_path / "order.txt").write_text("\n".join(str(e.path) for e in stream))
    labels = [p.label for p in edgeunidg.stream(tmp_path / "order.txt", job.model.path, method="tent", smooth=False)]
    cell = next(c for c in cells if (c["row"], c["target"], c["seed"]) == ("tent", "photo", 1))
    assert cell["accuracy"] == 100 * fmean(a == e.label for a, e in zip(labels, stream, strict=True))
    assert cell["curve"][1][-1] == pytest.approx(cell["accuracy"], abs=0.01)
    assert "Not the whole: art\\_painting has 20 images" in (tmp_path / "out/results.md").read_text()
    assert "| not run | VLCS, OfficeHome, TerraIncognita, DomainNet |" in (tmp_path / "out/results.md").read_text()


def test_means_errors_and_the_papers_figures(bench, here, tmp_path, monkeypatch):
    monkeypatch.setattr("edgeunidg.bench.domainbed.sources.short_name", lambda _: "resnet-18")
    cells = bench("--methods", "t3a,tent", "--limit", 7)
    with (tmp_path / "out/results.csv").open(encoding="utf-8") as file:
        rows = {(row["row"], row["target"]): row for row in csv.DictReader(file)}
    seeds = [fmean(c["accuracy"] for c in cells if (c["row"], c["seed"]) == ("t3a", seed)) for seed in range(3)]
    assert stdev(seeds) > 0
    assert float(rows["t3a", ""]["mean"]) == pytest.approx(fmean(seeds), abs=1e-3)
    assert float(rows["t3a", ""]["standard_error"]) == pytest.approx(stdev(seeds) / 3**0.5, abs=1e-3)
    assert [rows[key]["paper"] for key in [("none", ""), ("t3a", ""), ("t3a", "sketch")]] == ["79.2", "80.83", "71.44"]
    page = (tmp_path / "out/results.md").read_text()
    assert "| ↳ paper, Table 8 | 78.8 | 77.1 | 95.9 | 71.4 | 80.8 |" in page and "cut to 7 images" in page
    assert "The paper's protocol differs" in page and re.search(r"\| tent \| [\d.]+ \| 1\.00 \|", page)


def test_the_papers_domains_average_to_its_means():
    for row in _rows().values():
        if domains := row["domains"].split():
            assert fmean(map(float, domains)) == pytest.approx(float(row["mean"]), abs=1.1)


def test_only_the_oracle_chooses_on_the_target_and_it_says_so_everywhere(bench, here, tmp_path):
    common = ["--methods", "t3a", "--targets", "cartoon", "--seeds", 0]
    *_, chosen = bench(*common, "--selection", "source")
    tried = {job.settings: jobs.execute(job, job.key())["accuracy"] for job in here if job.on_source}
    assert len(tried) == 6 and tuple(chosen["settings"].items()) == max(tried, key=tried.get)
    assert {job.settings for job in here if not job.on_source} == {(), tuple(chosen["settings"].items())}
    assert "(oracle)" not in bench.err and "t3a (chosen on source)" in bench.err
    _, fixed, oracle = bench(*common, "--selection", "oracle")
    on_target = [jobs.execute(j, j.key())["accuracy"] for j in here if j.method == "t3a" and not j.on_source]
    assert len(on_target) == 6 and oracle["accuracy"] == max(on_target) and fixed["settings"] == {}
    for name in ("results.md", "results.tex", "results.csv", "results.json", "report.html"):
        assert "t3a (oracle)" in (tmp_path / "out" / name).read_text(encoding="utf-8")
    assert "(oracle)" in bench.err


def test_grids_hold_the_defaults_first():
    sizes = {"unidg": 24, "unidg-released": 24, "tent": 6, "shot": 6, "t3a": 6, "tast": 40, "unidg-live": 1}
    for method, size in sizes.items():
        assert len(set(sweep.grid(method))) == size and sweep.grid(method)[0] == ()


def test_a_sweep_resumes_and_never_reuses_a_stale_result(bench, here, tmp_path, monkeypatch):
    def runs(*options):
        here.clear()
        bench("--methods", "none", "--targets", "photo", "--seeds", 0, *options)
        return len(here)

    assert [runs(), runs(), runs("--seeds", "0,1"), runs("--limit", 5), runs("--methods", "t3a")] == [1, 0, 1, 1, 1]
    for kept in (tmp_path / "out/jobs").iterdir():
        kept.write_text(kept.read_text().replace('"accuracy": ', '"accuracy": 1'))
    assert [runs(), runs()] == [1, 0]
    (tmp_path / "data/photo/c0/5.png").touch()
    assert runs() == 0
    write_image(tmp_path / "data/photo/c0/5.png")
    assert runs() == 1
    shutil.copy(tmp_path / "sketch.safetensors", tmp_path / "photo.safetensors")
    assert runs() == 1
    (tmp_path / "held.txt").write_text("photo/c0/3.png")
    assert runs() == 1
    monkeypatch.setattr(jobs, "code_version", lambda *_: "other")
    assert [runs(), runs()] == [1, 0]


def test_a_failed_job_is_reported_and_the_rest_go_on(bench, here, tmp_path):
    for image in (tmp_path / "data/photo").glob("*/*"):
        image.write_bytes(b"no image")
    (tmp_path / "data/sketch/c0/5.png").write_bytes(b"")
    cells = bench("--methods", "none", "--targets", "photo,sketch", "--seeds", 0, status=1)
    assert cells[0]["accuracy"] is None and (cells[1]["images"], cells[1]["skipped"]) == (15, 1)
    page = (tmp_path / "out/results.md").read_text()
    assert f"| none | failed | {cells[1]['accuracy']:.1f} | failed |" in page and "no readable image" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--methods", "tnet"], "Did you mean 'tent'"),
        (["--selection", "best"], "Unknown selection"),
        (["--analyses", "sigmas"], "Did you mean 'sigma'"),
        (["--seeds", "0,-1"], "whole numbers"),
        (["--targets", "fotos"], "No domain is called"),
        (["--steps", 5], "--steps is for training"),
        (["--model", "photo.safetensors"], "Each target needs one that never saw it"),
        (["--data", "data/photo"], "no domain to leave out"),
        (["--ray", "auto", "--gpu-share", 2], "The GPU share is 2"),
    ],
)
def test_mistakes_are_refused_before_any_job(bench, here, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    bench(*options, status=2)
    assert message in bench.err and not here


def test_training_every_table_and_names_as_text(cli, here, tmp_path, page):
    nasty = "=<img src=x onerror=alert(1)>$\\frac_&|{"
    data = write_domains(tmp_path / nasty, [nasty, "b", "c"], [nasty, "plain"])
    options = ["--trainers", "erm,miro", "--methods", "unidg", "--analyses", "ablation,sigma", "--seeds", 0]
    cli("bench", "domainbed", "--data", data, *TRAINING, *options, "--targets", nasty, "--out", tmp_path / "out")
    trainings = [job for job in here if isinstance(job, jobs.Train)]
    assert [(j.recipe.holdout, j.recipe.batch_norm) for j in trainings] == [(nasty, "frozen")] * 2
    assert {j.recipe.augmentation for j in trainings} == {DOMAINBED}
    assert len(here) == 2 * (1 + 2 + 2 + 12)  # `both`, and sigma 0.15, are unidg itself
    validation, stream = here[-1].streams(edgeunidg.load_model(here[-1].model.path))
    assert (len(validation), len(stream)) == (8, 16)
    with (tmp_path / "out/results.csv").open(encoding="utf-8") as file:
        assert list(csv.reader(file))[1][0] == f"'{nasty}"
    page.goto((tmp_path / "out/report.html").as_uri())
    titles = page.locator("h2").all_inner_texts()
    assert titles[:2] == ["Overview", f"{nasty}, test_resnet, ERM"] and len(titles) == 12
    assert f"● {nasty}" in page.locator("li").all_inner_texts()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6


def test_latex_keeps_text_as_text():
    text = Table("a_b", "", ["x", "y"], [["[1] \\input{x} & 5% #~", "1 ± 2"]]).latex()
    assert r"{[}1{]} \textbackslash{}input\{x\} \& 5\% \#\textasciitilde{} & 1 $\pm$ 2 \\" in text


def test_a_local_worker_that_dies_costs_one_job(bench):
    def kill_the_first():
        (worker,) = wait_for(lambda: [p for p in psutil.Process().children() if "spawn_main" in str(p.cmdline())])
        worker.kill()

    killer = threading.Thread(target=kill_the_first)
    killer.start()
    cells = bench("--methods", "none", "--targets", "photo,sketch", "--seeds", 0, status=1)
    killer.join()
    assert [cell["accuracy"] is None for cell in cells] == [True, False] and "died with status -9" in bench.err


@pytest.mark.slow
def test_on_ray_a_killed_worker_costs_nothing(bench, here, tmp_path):
    pytest.importorskip("ray")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # loopback
    environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    folder = Path(f"/tmp/ray-test-{port}")  # socket paths must be short
    start = f"start --head --block --node-ip-address 127.0.0.1 --port {port} --num-cpus 1 --include-dashboard false"
    options = ["--methods", "t3a", "--targets", "photo,sketch", "--seeds", "0"]
    arguments = [Path(sys.executable).with_name("ray"), *start.split(), "--temp-dir", folder]
    head = psutil.Popen([*arguments, "--object-store-memory", "100000000"], env=environment, stdout=subprocess.DEVNULL)
    try:
        expected = bench(*options)
        wait_for(lambda: (folder / "ray_current_cluster").exists(), 60)
        given = ["--model", tmp_path / "{domain}.safetensors", "--held-out", tmp_path / "held.txt"]
        arguments = command("bench", "domainbed", "--data", tmp_path / "data", *given, "--out", tmp_path / "ray")
        driver = subprocess.Popen([*arguments, *options, "--ray", f"127.0.0.1:{port}"], env=environment)
        wait_for(lambda: list((tmp_path / "ray").glob("jobs/*.json")) or driver.poll() is not None, 120)
        worker, *_ = wait_for(lambda: [p for p in head.children(True) if "ray::execute" in str(p.cmdline())])
        worker.send_signal(signal.SIGKILL)
        assert driver.wait(120) == 0
    finally:
        for process in [*head.children(True), head]:
            process.kill()
        shutil.rmtree(folder, ignore_errors=True)
    cells = json.loads((tmp_path / "ray/results.json").read_text())["cells"]
    assert [cell["curve"] for cell in cells] == [cell["curve"] for cell in expected]


def test_a_probe_and_the_readings_of_the_margin(cli, here, tmp_path):
    options = ["--trainers", "probe", "--methods", "none", "--analyses", "readings", "--sigmas", "0.3", "--seeds", 0]
    data = write_domains(tmp_path / "data")
    cli(
        "bench",
        "domainbed",
        "--data",
        data,
        *TRAINING,
        *options,
        "--targets",
        "day",
        "--no-afterwards",
        "--out",
        tmp_path,
    )
    training, _, *readings = here
    assert training.recipe.probe and not any(job.probe for job in readings)
    assert [dict(job.settings)["reading"] for job in readings] == ["unit", "mean", "coordinate"]
    assert "coordinate, 0.3" in (tmp_path / "results.md").read_text()
