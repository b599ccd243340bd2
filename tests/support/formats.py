"""Every way in which one photograph may arrive. Each takes RGB pixels and gives a file."""

import cv2
import numpy as np
from pydicom import uid

from tests.support.dicom import converted, dicom, wrapping
from tests.support.pictures import deep, exif, jpeg, saved, with_alpha, with_thumbnail, without_colour_marks, ycbcr


def _turned(pixels):
    return np.ascontiguousarray(np.rot90(pixels))


def _paired(pixels):
    pairs = ycbcr(pixels).reshape(-1, 2, 3)
    return np.column_stack([pairs[..., 0], pairs[..., 1:].mean(axis=1).round()]).astype(np.uint8).tobytes()


def _unmarked_rgb_jpeg(pixels):
    data = without_colour_marks(jpeg(pixels, keep_rgb=True))
    return data.replace(b"R\x11\0G\x11\0B\x11\0", b"\1\x11\0\2\x11\0\3\x11\0").replace(b"R\0G\0B\0", b"\1\0\2\0\3\0", 1)


FORMATS = {
    "jpeg": jpeg,
    "jpeg optimised": lambda pixels: jpeg(pixels, optimize=True),
    "jpeg progressive": lambda pixels: jpeg(pixels, progressive=True),
    "jpeg with restarts": lambda pixels: jpeg(pixels, restart_marker_rows=1, optimize=True),
    "jpeg with a thumbnail": lambda pixels: with_thumbnail(jpeg(pixels)),
    "jpeg turned": lambda pixels: jpeg(_turned(pixels), exif=exif(6)),
    "jpeg in rgb": lambda pixels: jpeg(pixels, keep_rgb=True),
    "png": lambda pixels: saved(pixels, "PNG", compress_level=1),
    "png with alpha": lambda pixels: saved(with_alpha(pixels), "PNG", compress_level=1),
    "png turned": lambda pixels: saved(_turned(pixels), "PNG", compress_level=1, exif=exif(6)),
    "png 16-bit": lambda pixels: deep(pixels, ".png"),
    "tiff": lambda pixels: saved(pixels, "TIFF"),
    "tiff with alpha": lambda pixels: saved(with_alpha(pixels), "TIFF"),
    "tiff turned": lambda pixels: saved(_turned(pixels), "TIFF", exif=exif(6)),
    "tiff lzw turned": lambda pixels: saved(_turned(pixels), "TIFF", exif=exif(6), compression="tiff_lzw"),
    "tiff deflate": lambda pixels: saved(pixels, "TIFF", compression="tiff_adobe_deflate"),
    "tiff packbits": lambda pixels: saved(pixels, "TIFF", compression="packbits"),
    "tiff 16-bit": lambda pixels: deep(pixels, ".tif", cv2.IMWRITE_TIFF_COMPRESSION, 1),
    "tiff 16-bit lzw": lambda pixels: deep(pixels, ".tif"),
    "dicom": dicom,
    "dicom implicit": lambda pixels: dicom(pixels, uid.ImplicitVRLittleEndian),
    "dicom big-endian": lambda pixels: converted(dicom(pixels, uid.ImplicitVRLittleEndian), "dcmconv", "+tb"),
    "dicom without prefix": lambda pixels: converted(dicom(pixels), "dcmconv", "+ti", "-F"),
    "dicom planar": lambda pixels: dicom(pixels, frame=pixels.transpose(2, 0, 1).tobytes(), PlanarConfiguration=1),
    "dicom 12-bit": lambda pixels: dicom(pixels.astype(np.uint16) * 16, BitsStored=12),
    "dicom ybr": lambda pixels: dicom(ycbcr(pixels), PhotometricInterpretation="YBR_FULL"),
    "dicom ybr 422": lambda pixels: dicom(pixels, frame=_paired(pixels), PhotometricInterpretation="YBR_FULL_422"),
    "dicom ybr tagged rgb": lambda pixels: dicom(ycbcr(pixels)),
    "dicom rgb tagged ybr": lambda pixels: dicom(pixels, PhotometricInterpretation="YBR_FULL_422"),
    "dicom jpeg": lambda pixels: dicom(pixels, uid.JPEGBaseline8Bit),
    "dicom unmarked jpeg tagged rgb": lambda pixels: wrapping(
        without_colour_marks(jpeg(pixels)), pixels, PhotometricInterpretation="RGB"
    ),
    "dicom unmarked rgb jpeg": lambda pixels: wrapping(
        _unmarked_rgb_jpeg(pixels), pixels, PhotometricInterpretation="RGB"
    ),
    "dicom jpeg lossless": lambda pixels: converted(dicom(pixels), "dcmcjpeg", "+e1"),
    "dicom jpeg lossless ybr": lambda pixels: converted(FORMATS["dicom ybr"](pixels), "dcmcjpeg", "+el"),
    "dicom jpeg 2000": lambda pixels: dicom(pixels, uid.JPEG2000Lossless),
    "dicom jpeg 2000 lossy": lambda pixels: dicom(
        pixels,
        uid.JPEG2000,
        saved(pixels, "JPEG2000", irreversible=True, mct=1, quality_layers=[8], tile_size=(256, 256)),
        PhotometricInterpretation="YBR_ICT",
    ),
}
