import pytest

from edge_runtime.settings.base import SettingsError
from edge_runtime.settings.load import load_settings

CAMERA = '[cameras.a]\nfolder = "a"\n'


def load(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "settings.toml").write_text(text, encoding)
    return load_settings(tmp_path / "settings.toml", **options)


def test_no_file_is_needed_and_everything_listens_on_loopback(tmp_path):
    settings = load_settings(None, [tmp_path / "a", tmp_path / "b"], tmp_path / "state")
    assert {name: each.folder.name for name, each in settings.cameras.items()} == {"camera": "a", "camera-2": "b"}
    assert (settings.mqtt, settings.page.host, str(settings.dicom.host)) == (None, "127.0.0.1", "127.0.0.1")


def test_a_file_from_notepad_works_and_its_paths_start_beside_it(tmp_path):
    camera = load(tmp_path, f'{CAMERA}calibration = "a.json"\n'.replace("\n", "\r\n"), "utf-8-sig").cameras["a"]
    assert (camera.folder, camera.calibration) == (tmp_path / "a", tmp_path / "a.json")


def test_the_command_line_wins(tmp_path):
    text = 'state = "x"\nmqtt = {url = "mqtts://old.invalid", username = "box"}'
    settings = load(tmp_path, text, state=tmp_path / "y", mqtt="localhost:1884")
    assert (settings.state.name, settings.mqtt.port, settings.mqtt.username) == ("y", 1884, "box")


def test_plain_text_can_be_asked_for_by_name(tmp_path):
    assert load(tmp_path, '[mqtt]\nurl = "mqtt://broker.invalid"\nallow_plain_text = true').mqtt.port == 1883


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[cameras.a]\nFoldr = "a"', "cameras.a.Foldr: there is no such key; did you mean folder?"),
        ('[camera.a]\nfolder = "a"', "camera: there is no such key; did you mean cameras?"),
        ('[[cameras]]\nfolder = "a"', "cameras: write a table with a name"),
        ('[mqtt]\nurl = "localhost"\npassword = "sesame"', "did you mean password_file?"),
        ('mqtt.url = "mqtt://box:sesame@localhost"', "mqtt.url: keep credentials out of the address"),
        ('mqtt.url = "mqtt://broker.invalid"', "allow_plain_text = true"),
        ('mqtt.url = "http://localhost"', "mqtt.url: write it as mqtts://"),
        ('mqtt.url = "localhost:99999"', "mqtt.url: Port out of range"),
        ('site = "a/#"', "site: use up to 63 letters"),
        ('[cameras."../x"]\nfolder = "a"', "use up to 63 letters"),
        ("[cameras.a]", "cameras.a: give the camera a folder"),
        (f'{CAMERA}required = "glaucoma"', "cameras.a.required: write a list"),
        (f"{CAMERA}thresholds.glaucoma = 40", "glaucoma must lie between 0 and 1"),
        (f'{CAMERA}pattern = "{{nonsense}}"', "cameras.a.pattern: "),
        (f'{CAMERA}[cameras.b]\nfolder = "a/b"', "cameras.b.folder lies in cameras.a.folder"),
        (f'state = "a/state"\n{CAMERA}', "state lies in cameras.a.folder"),
        ('cameras = {a.dicom_callers = ["X"], b.dicom_callers = ["X"]}', "X is given twice"),
        ('dicom.host = "0.0.0.0"', "dicom: no camera sends by DICOM"),
        ('state = "C:\\Users"', "line 1"),
    ],
)
def test_a_mistake_is_told_with_its_key_and_its_fix(tmp_path, text, message):
    with pytest.raises(SettingsError) as error:
        load(tmp_path, text)
    assert message in str(error.value)
    assert "sesame" not in str(error.value)
