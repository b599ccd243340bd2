"""A pretend camera for trying the product, and the photograph that it takes."""

from pathlib import Path

PHOTOGRAPH = Path(__file__).with_name("retina.jpg")
CREDIT = "Photograph of a healthy left eye by Mikael Häggström (2014), CC0, by way of scikit-image."
