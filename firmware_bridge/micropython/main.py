# mypy: ignore-errors
"""Joins the panel to the pins and the USB port of a Raspberry Pi Pico."""

import select
import sys
import time

from machine import WDT, Pin
from panel import MAX_LINE_BYTES, Panel

LAMP_PINS = {"red": 13, "yellow": 14, "green": 15}
BUTTON_PIN = 16  # to ground


def run():
    lamps = {colour: Pin(number, Pin.OUT, value=0) for colour, number in LAMP_PINS.items()}
    button = Pin(BUTTON_PIN, Pin.IN, Pin.PULL_UP)
    incoming = select.poll()
    incoming.register(sys.stdin, select.POLLIN)
    # A watchdog cannot be stopped, so holding the button at power-up leaves the board free for new firmware.
    time.sleep_ms(50)
    if not button.value():
        return
    watchdog, panel, before = WDT(timeout=4000), Panel(), time.ticks_ms()
    try:
        while True:
            received = b""
            while len(received) < MAX_LINE_BYTES and incoming.poll(0):
                received += sys.stdin.buffer.read(1)
            now = time.ticks_ms()
            sys.stdout.buffer.write(panel.step(time.ticks_diff(now, before), received, not button.value()))
            before = now
            for colour, pin in lamps.items():
                pin.value(colour in panel.lamps)
            watchdog.feed()
            time.sleep_ms(5)
    finally:
        lamps["green"].value(0)
        lamps["red"].value(1)


run()
