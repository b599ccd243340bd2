"""Status lights and serial triggers. Knows nothing of screening. docs/firmware.md has the protocol and the wiring.

lights = [Tower("/dev/serial/by-id/..."), Leds("red:status", "yellow:status", "green:status"),
          Controller("/dev/serial/by-id/...", on_trigger)]      # constructors open nothing
with Indicator(lights) as indicator:                            # or start() and stop(); no lights is fine
    indicator.set_condition(State.READY)    # READY, OFFLINE or FAULT: shown whenever no capture is
    indicator.show(State.WORKING)           # must be followed by show() or dismiss(), or it turns into FAULT
    indicator.show(State.GOOD)              # GOOD, RETAKE or FAULT: expires by itself
    indicator.dismiss()                     # back to the condition now: a duplicate, or the next patient
    indicator.state, indicator.problems     # for the status; problems maps a light's name to a sentence

def on_trigger(trigger: Trigger) -> Reply:  # on the controller's own thread, once for each command
    ...                                     # trigger.action is "screen", "start" or "end"
    return Reply(ok=False, reason="no_visit")

clear(lights)       # for ExecStopPost: green off, fault shown; returns the problems it met
light.diagnose()    # for `doctor`: None, or the cause and its cure; safe while a daemon uses the light
"""

from firmware_bridge.controller import Controller
from firmware_bridge.indicator import Indicator
from firmware_bridge.leds import Leds
from firmware_bridge.light import Light, clear
from firmware_bridge.states import State
from firmware_bridge.tower import Tower
from firmware_bridge.triggers import Reply, Trigger

__all__ = ["Controller", "Indicator", "Leds", "Light", "Reply", "State", "Tower", "Trigger", "clear"]
