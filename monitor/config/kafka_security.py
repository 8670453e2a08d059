from monitor.config.kafka import upper as upper  # MOVED
from monitor.config.secrets import Secret as Secret  # MOVED
from monitor.config.secrets import WithFiles as WithFiles  # MOVED
from monitor.config.secrets import http_url as http_url  # MOVED
from monitor.config.secrets import refuse as refuse  # MOVED
