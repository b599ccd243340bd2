"""DICOM files as cameras write them, and DCMTK's programs."""

import io
import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid
from pydicom.encaps import encapsulate

from tests.support.pictures import jpeg, saved

OPHTHALMIC = uid.OphthalmicPhotography8BitImageStorage


def dataset(sop_class=OPHTHALMIC, syntax=uid.ExplicitVRLittleEndian, **elements):
    """An element given as None is left out."""
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    usual = {
        "SOPClassUID": sop_class,
        "SOPInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "Modality": "OP",
        "PatientID": "4711",
    }
    for keyword, value in {**usual, **elements}.items():
        if value is not None:
            setattr(data, keyword, value)
    return data


def to_bytes(data):
    file = io.BytesIO()
    dcmwrite(file, data, enforce_file_format=True)
    return file.getvalue()


def dicom(pixels, syntax=uid.ExplicitVRLittleEndian, frame=None, **elements):
    """A photograph of patient 4711's left eye. `frame` is its pixel data, if they are not to be made from `pixels`."""
    compressed, bits = uid.UID(syntax).is_compressed, 8 * pixels.itemsize
    if frame is None and syntax == uid.JPEGBaseline8Bit:
        frame = jpeg(pixels)
    elif frame is None:
        frame = saved(pixels, "JPEG2000", no_jp2=True) if compressed else pixels.tobytes()
    picture = {
        "ImageType": ["ORIGINAL", "PRIMARY", "", "COLOR"],
        "ImageLaterality": "L",
        "Rows": pixels.shape[0],
        "Columns": pixels.shape[1],
        "SamplesPerPixel": 3,
        "PhotometricInterpretation": "YBR_FULL_422" if syntax == uid.JPEGBaseline8Bit else "RGB",
        "PlanarConfiguration": 0,
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": 0,
    }
    data = dataset(syntax=syntax, **{**picture, **elements})
    data.add_new("PixelData", "OB" if bits == 8 else "OW", encapsulate([frame], 3) if compressed else frame)
    return to_bytes(data)


def wrapping(jpeg_file, pixels, **elements):
    """The DICOM file that holds a JPEG as it is."""
    return dicom(pixels, uid.JPEGBaseline8Bit, jpeg_file, **elements)


def raw_data(**elements):
    return to_bytes(dataset(uid.RawDataStorage, **elements))


def report(**elements):
    return to_bytes(dataset(uid.EncapsulatedPDFStorage, Modality="DOC", EncapsulatedDocument=b"%PDF-1.4", **elements))


def dcmtk(program, *arguments):
    """Runs DCMTK's program. pynetdicom installs others of the same names beside Python."""
    scripts = Path(sysconfig.get_path("scripts")).resolve()
    folders = [each for each in os.get_exec_path() if Path(each).resolve() != scripts]
    found = shutil.which(program, path=os.pathsep.join(folders))
    if not found:
        pytest.skip(f"needs DCMTK's {program} (Debian: dcmtk)")
    return subprocess.run([found, *map(str, arguments)], capture_output=True, text=True, timeout=120, check=False)


def converted(data, program, *options):
    """What one of DCMTK's converters makes of a file."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "source"), Path(folder, "target")
        source.write_bytes(data)
        done = dcmtk(program, *options, source, target)
        assert done.returncode == 0, done.stderr
        return target.read_bytes()
