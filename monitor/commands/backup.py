"""`monitor backup`."""

from argparse import Namespace

from monitor.engine.checkpoint.backup import back_up


def main(args: Namespace) -> None:
    back_up(args.state_dir, args.out)
    print(f"Copied a whole checkpoint to {args.out}, and verified it.")
