import io
import shutil
import subprocess

import cv2
import pytest
from pydicom import dcmread, uid

from edge_runtime.daemon.doctor_upstream import check_server
from edge_runtime.ledger.outbox import Depth, Subscription
from edge_runtime.settings.upstream import PacsSettings
from edge_runtime.sinks.courier import Courier
from edge_runtime.sinks.pacs import PacsSink
from edge_runtime.sinks.sink import Origin
from tests.support.broker import certificate, free_port, wait_for
from tests.support.daemon import RunningDaemon, cli, photograph, topcon_name
from tests.support.dicom import dcmtk, dicom, raw_data, wrapping
from tests.support.eyes import demo
from tests.support.orthanc import Orthanc
from tests.support.pictures import saved
from tests.support.stored import new_ledger


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    port = free_port()
    with Orthanc() as orthanc:
        settings = f"""
            dicom.port = {port}
            pacs = {{ url = "dicom://127.0.0.1:{orthanc.port}", ae_title = "PACS" }}
            cameras.room = {{ folder = "camera", dicom_callers = ["CR2"] }}
        """
        with RunningDaemon(tmp_path_factory.mktemp("pacs"), settings, visit_minutes=0.05) as daemon:
            yield orthanc, daemon, port


def stored(orthanc, patient, count):
    files = wait_for(lambda: (found := orthanc.files(patient)) and len(found) >= count and found)
    return {dcmread(io.BytesIO(each)).SOPInstanceUID: each for each in files}


def of_modality(files, modality):
    return [each for each in map(dcmread, map(io.BytesIO, files.values())) if each.Modality == modality]


def complaints(data, folder):
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy: apt install dicom3tools")
    (folder / "object.dcm").write_bytes(data)
    lines = subprocess.run(["dciodvfy", folder / "object.dcm"], capture_output=True, text=True).stderr.splitlines()
    assert {"ComprehensiveSR", "SCImage"} & set(lines)
    return [line for line in lines if "Error" in line]


def without_meta(data):
    return data[144 + int.from_bytes(data[140:144], "little") :]


def test_what_a_camera_sends_is_forwarded_as_it_is_and_the_report_joins_its_study(scene, tmp_path):
    orthanc, daemon, port = scene
    study, name = uid.generate_uid(), {"SpecificCharacterSet": "GB18030", "PatientName": "王^小东", "PatientID": "201"}
    image = wrapping(photograph(1), demo(1411), StudyInstanceUID=study, **name)
    daemon.capture(topcon_name("201"), photograph(1))  # its JPEG twin comes first
    for number, data in enumerate([image, raw_data(StudyInstanceUID=study, **name)]):
        (tmp_path / f"{number}.dcm").write_bytes(data)
    sent = dcmtk("storescu", "-aet", "CR2", "-R", "-xy", "127.0.0.1", port, tmp_path / "0.dcm", tmp_path / "1.dcm")
    assert sent.returncode == 0, sent.stderr
    instance = dcmread(io.BytesIO(image)).SOPInstanceUID
    wait_for(lambda: instance in stored(orthanc, "201", 3))
    files = stored(orthanc, "201", 3)
    assert without_meta(files[instance]) == without_meta(image)
    (report,) = of_modality(files, "SR")
    assert (report.StudyInstanceUID, report.PatientName) == (study, "王^小东")
    evidence = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    assert evidence.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == instance
    assert complaints(files[report.SOPInstanceUID], tmp_path) == []
    text = dcmtk("dsrdump", "+Pl", tmp_path / "object.dcm").stdout
    assert "Incomplete: not photographed" in text and "not a cleared medical device" in text


def test_plain_pictures_get_a_study_and_a_correction_withdraws_its_report(scene, tmp_path):
    orthanc, daemon, _ = scene
    jpeg, pixels = photograph(2), cv2.flip(demo(600), 1)
    first = daemon.capture(topcon_name("202"), jpeg)
    second = daemon.capture(topcon_name("202", "R").replace("JPG", "png"), saved(pixels, "PNG"))
    wait_for(lambda: len(of_modality(stored(orthanc, "202", 3), "OP")) == 2)
    files = stored(orthanc, "202", 3)
    assert [complaints(each, tmp_path) for each in files.values()] == [[]] * len(files)
    images = {each.Laterality: each for each in of_modality(files, "OP")}
    assert jpeg in images["L"].PixelData and (images["R"].pixel_array == pixels).all()
    assert {each.StudyInstanceUID for each in images.values()} == {
        each.StudyInstanceUID for each in of_modality(files, "SR")
    }

    for record in (first, second):
        assert cli("assign", record["id"], "203", "--state", daemon.state.root).returncode == 0

    def withdrawals():
        reports = of_modality(stored(orthanc, "202", 3), "SR")
        return [each for each in reports if each.ContentSequence[0].TextValue.startswith("Withdrawn")]

    withdrawal = wait_for(withdrawals)[0]
    assert withdrawal.PredecessorDocumentsSequence
    assert complaints(stored(orthanc, "202", 3)[withdrawal.SOPInstanceUID], tmp_path) == []
    assert stored(orthanc, "203", 3)


def owed(folder, *files):
    ledger = new_ledger(folder, pacs=Subscription(("original",)))
    for number, data in enumerate(files):
        ledger.state.write(ledger.state.original(f"{number:032}"), data)
        ledger.outbox.add_original(f"{number:032}", backlog=False)
    return ledger


def deliver(ledger, **settings):
    sink = PacsSink(PacsSettings(**{"ae_title": "PACS", **settings}), Origin("clinic", "box"), ledger)
    courier = Courier("pacs", sink, ledger.outbox)
    courier.step()
    return courier.problem, ledger.outbox.depths()["pacs"]


def test_what_the_pacs_will_never_take_is_set_aside_and_an_outage_keeps_all(tmp_path):
    small = demo(64)
    bare = without_meta(dicom(small, uid.ImplicitVRLittleEndian))
    ledger = owed(tmp_path, dicom(small, uid.JPEGBaseline8Bit), b"\x08\x00 rubbish", dicom(small), bare)
    orthanc = Orthanc(AcceptedTransferSyntaxes=["1.2.840.10008.1.2", "1.2.840.10008.1.2.1"], DicomCheckCalledAet=True)
    url = f"dicom://127.0.0.1:{orthanc.port}"
    assert deliver(ledger, url=url) == ("The PACS cannot be reached, or its certificate is not trusted.", Depth(4, 0))
    with orthanc:
        assert "ae_title" in deliver(ledger, url=url, ae_title="OTHER")[0]
        problem, depth = deliver(ledger, url=url)
        assert "JPEG Baseline" in problem and depth == Depth(0, 2)
        assert len(orthanc.files("4711")) == 2


def test_tls_checks_the_pacs_and_presents_the_devices_certificate(tmp_path):
    (authority, key), (own, own_key) = certificate(tmp_path, "localhost"), certificate(tmp_path, "box")
    tls = {"Enabled": True, "Certificate": str(authority), "PrivateKey": str(key), "TrustedCertificates": str(own)}
    ledger = owed(tmp_path / "state", dicom(demo(64)))
    with Orthanc(**{f"DicomTls{name}": value for name, value in tls.items()}) as orthanc:
        good = {
            "url": f"dicoms://localhost:{orthanc.port}",
            "ca_file": authority,
            "cert_file": own,
            "key_file": own_key,
        }
        assert deliver(ledger, **good | {"ca_file": own})[1] == Depth(1, 0)
        assert deliver(ledger, **good) == (None, Depth(0, 0))
        assert check_server("pacs", PacsSettings(ae_title="PACS", **good)).result == "ok"
