from monitor.send import Label as Label  # MOVED
from monitor.send import LabelFile as LabelFile  # MOVED
from monitor.send import each_label as each_label  # MOVED
