from monitor.engine.checkpoint.fingerprint import accept_edit as accept_edit  # MOVED
from monitor.engine.checkpoint.fingerprint import fingerprint_of  # MOVED

settings_of = fingerprint_of  # MOVED
