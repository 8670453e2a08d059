#!/bin/sh
# A CI step that succeeds only for `pass`, and keeps the details in comparison.json.
# Usage: ci-gate.sh --baseline spam:1 --candidate spam:2 --config monitor.yaml predictions.csv labels.csv
status=0
monitor compare --json "$@" >comparison.json || status=$?
case $status in
  0) echo "The candidate is within the margin." ;;
  3) echo "The candidate is worse by more than the margin." ;;
  4) echo "The labels cannot tell yet; comparison.json has the reason." ;;
  *) echo "The comparison could not be made." ;;
esac
exit $status
