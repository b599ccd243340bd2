import json
import os
import subprocess
import sys

import cv2
import pytest
from typer.testing import CliRunner

from edge_runtime import __version__
from edge_runtime.cli.main import app
from edge_runtime.overlay import SIZE


def screen(*arguments):
    return CliRunner().invoke(app, ["screen", *map(str, arguments)])


@pytest.fixture
def folder(tmp_path, retina_jpeg):
    camera = tmp_path / "camera"
    (camera / "later").mkdir(parents=True)
    (camera / "20270102_4711_L_001.JPG").write_bytes(retina_jpeg)
    (camera / "later" / "20270102_4711_L_001.JPG").write_bytes(retina_jpeg)
    (camera / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")
    return camera


def test_json_has_one_line_for_each_file_in_input_order(folder, retina_jpeg):
    cut, text = folder.parent / "cut.jpg", folder.parent / "notes.jpg"
    cut.write_bytes(retina_jpeg[:100_000])
    text.write_text("no picture")
    result = screen(text, folder, cut, "--json")
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(record["outcome"], record["reasons"]) for record in records] == [
        ("rejected", ["not_an_image"]),
        ("no_referral", []),
        ("no_referral", []),
        ("rejected", ["damaged"]),
    ]
    assert (records[1]["patient"], records[1]["eye"], records[1]["engine"]) == ("4711", "left", "openvino")
    assert result.exit_code == 1


def test_the_table_shows_a_name_as_text(tmp_path, retina_jpeg):
    (tmp_path / "[bold]a\x1b[2J.jpg").write_bytes(retina_jpeg)
    result = screen(tmp_path)
    assert result.exit_code == 0
    assert "[bold]a?[2J.jpg" in result.stdout
    assert "no referral" in result.stdout


def test_files_of_one_name_get_an_overlay_each_and_overlays_are_not_screened_again(folder):
    for _ in range(2):
        assert len(screen(folder, "--json", "--overlay", folder / "overlays").stdout.splitlines()) == 2
    assert [cv2.imread(str(path)).shape[1] for path in (folder / "overlays").iterdir()] == [SIZE, SIZE]


def test_a_threshold_changes_the_decision(folder):
    record = json.loads(screen(folder / "later", "--json", "--threshold", "macula=0.00001").stdout)
    assert (record["outcome"], record["findings"]["macula"]["threshold"]) == ("refer", 0.00001)


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--threshold", "cataract=0.5", "no finding 'cataract'"),
        ("--threshold", "macula=50", "between 0 and 1"),
        ("--threshold", "macula=nan", "between 0 and 1"),
        ("--threshold", "macula", "NAME=VALUE"),
        ("--bundle", __file__, "bundle"),
        ("--calibration", __file__, "profile"),
    ],
)
def test_a_wrong_call_exits_with_2_and_prints_no_result(folder, option, value, message):
    result = screen(folder, option, value)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_an_empty_folder_is_a_wrong_call(tmp_path):
    assert screen(tmp_path).exit_code == 2


def test_version():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"fundus-edge {__version__}\n"


def test_help_imports_nothing_heavy():
    program = "import sys, edge_runtime.cli.main; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "cv2", "pydantic", "openvino", "scipy", "pydicom", "httpx"} & set(modules)


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
def test_screening_phones_nobody_and_leaves_no_telemetry_files(folder, tmp_path, engine):
    program = """
import sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo", "os.fork") and sys.exit(event))
from edge_runtime.cli.main import app
app()
"""
    home = tmp_path / "home"
    home.mkdir()
    # CI=true would silence OpenVINO by itself, and the switches must come from the product.
    environment = {"HOME": str(home), "PATH": os.environ["PATH"], "XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"]}
    command = [sys.executable, "-c", program, "screen", folder, "--engine", engine]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr, list(home.rglob("*"))) == (0, "", [])
