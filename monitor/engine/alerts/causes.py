from monitor.engine.alerts.records import CAUSE_TEXT as CAUSE_TEXT  # MOVED
from monitor.engine.alerts.records import Cause as Cause  # MOVED
