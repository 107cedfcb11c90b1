"""Values that could be taken for something else than their writer meant."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edgeunidg import UserError
from edgeunidg.config import SiteConfig, StreamConfig
from edgeunidg.runtime.site_file import parse_site, read_site
from edgeunidg.secret import revealed

FILE = Path("site.toml")
BOTH = "does not turn the picture: `turn` does.*`max-file-size`"


@pytest.mark.parametrize(
    "text", ["rotate = 180", "rotate = 1", "[cameras.a]\nrotate = 180", "[cameras.a.regions.b]\nRotate = 5"]
)
def test_rotate_is_refused_with_both_names(text):
    with pytest.raises(UserError, match=BOTH):
        parse_site(text, FILE)


def test_so_is_the_flag_the_variable_and_the_keyword(cli, monkeypatch):
    assert "`turn` does" in cli("stream", "--source", "x", "--rotate", 180, status=2).err
    assert "`max-file-size`" in cli("capture", "--source", "x", "--rotate=20", status=2).err
    monkeypatch.setenv("EDGEUNIDG_ROTATE", "20")
    assert "EDGEUNIDG_ROTATE does not turn" in cli("stream", "--source", "x", status=2).err
    with pytest.raises(UserError, match=BOTH):
        StreamConfig.of({"rotate": 180})


@pytest.mark.parametrize(("written", "size"), [(20, 20), ("'10MB'", 10), ("'1 GiB'", 2**30 / 1e6)])
def test_a_size_may_have_its_unit(written, size):
    assert parse_site(f"max-file-size = {written}", FILE).max_file_size == size


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("turn = 45", "0, 90, 180 or 270"),
        ("[cameras.a.regions.b]\nturn = 90", "Move it up"),
        ("max-error = 1", "0.01 for 1%"),
        ("crop = '0.25,0,320,240'", "mixes shares with pixels"),
        ("crop = '0.5,0,1.2,1'", "mixes shares with pixels"),
        ("levels = [8400, 7800]", "a higher one for white"),
        ("classes = [['open', 'shut']]", "one plain list"),
        ("mqtt = 'off'", "not turned on or off"),
        ("state = 'None'", "not turned on or off"),
        ('state = "data\\temp"', "single quotes"),
        ("camera-password = 'a'\n[cameras.a]\ncamera_password = ''", "does not undo the one above"),
        ("[cameras.a.regions.b]\nmodel = ''\n[cameras.a]\nmodel = 'm'", "does not undo the one above"),
    ],
)
def test_a_value_that_would_mean_something_else_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        parse_site(text, FILE)


def test_an_empty_value_with_none_above_is_unset():
    site = parse_site("mqtt = ''\nname = 'a'\nmodel = ''\n[cameras.a]\nname = ''\nmodel = ''", FILE)
    assert site.given().keys() == {"name", "cameras"} and not site.cameras["a"].given()


@pytest.mark.parametrize("key", ["state", "model", "teacher", "retrain_data", "labels", "video", "out"])
def test_a_path_is_never_the_working_folder_or_one_called_tilde_by_mistake(key):
    assert getattr(SiteConfig.of({key: "~/a"}), key) == Path.home() / "a"
    with pytest.raises(UserError, match="It is empty"):
        SiteConfig.of({key: ""})


def test_true_is_no_number():
    with pytest.raises(UserError, match="Give a number"):
        StreamConfig.of({"max_fps": True})


def test_text_that_looks_like_a_number_stays_as_it_was_written():
    site = parse_site("camera-password = 1.50\ntoken = 12e3\nmax-frames = 1e3", FILE)
    assert (revealed(site.camera_password), revealed(site.token), site.max_frames) == ("1.50", "12e3", 1000)


def test_a_secret_for_a_camera_that_is_not_there_is_named(caplog):
    parse_site("[cameras.yard]", FILE, "[cameras.Yard]\ncamera-password = 'a'")
    assert "Did you mean 'yard'" in caplog.text


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("aZ9!#$%&*ü§€é³门", min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_a_password_is_read_as_it_was_saved(tmp_path, password, encoding):
    (tmp_path / FILE).write_text(f"token = '{password}'", encoding)
    assert revealed(read_site(tmp_path / FILE).token) == password
