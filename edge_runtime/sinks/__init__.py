"""Where results go. A sink has one method; `courier.py` does the queueing, the retries and the back-off for all."""
