"""Reference firmware. Copy panel.py and main.py to a board that runs MicroPython."""
