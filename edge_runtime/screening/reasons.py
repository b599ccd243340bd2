"""Why a capture has no verdict, and what the technician can do about it."""

RETAKE_ADVICE = {
    "disc_not_visible": "The optic disc is not wholly in view. Move the fixation target until it is, and retake.",
    "macula_not_visible": "Too much of the macula is out of view. Ask the patient to look at the central target.",
    "disc_overexposed": "The optic disc is washed out. Lower the flash, and retake.",
    "macula_underexposed": "The macula is too dark. Dim the room, let the pupil widen, or raise the flash.",
    "out_of_focus": "The picture is blurred. Refocus on the vessels, and ask the patient to hold still.",
    "obscured": "Something hides the retina. Realign, ask for a blink and then a wide-open eye, and check the lens.",
}

RESCAN_ADVICE = {
    "weak_signal": "The scan's signal is too weak, or is not stated. Refocus, ask for a blink, and scan again.",
    "missing_values": "The scan lacks values that the model needs. Check the export, or scan again.",
}

REJECTION_ADVICE = {
    "not_an_image": "The file is not a picture. Check what the camera exports.",
    "damaged": "The file is damaged or unfinished. Export it again, or retake.",
    "too_large": "The file is larger than any fundus camera makes. Check the export settings.",
    "not_a_fundus": "This is not a colour photograph of a retina. Check the capture mode, and retake.",
    "unsupported": "This kind of file cannot be screened. Export JPEG, PNG, TIFF or DICOM in colour.",
}

ADVICE = RETAKE_ADVICE | RESCAN_ADVICE | REJECTION_ADVICE
