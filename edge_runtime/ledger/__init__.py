"""What the device has screened and what it still owes upstream. Imports only the standard library, to start fast."""
