"""`monitor backup`."""

from argparse import Namespace
from pathlib import Path

from monitor.config.fleet import chosen
from monitor.engine.checkpoint.backup import back_up, back_up_fleet
from monitor.engine.checkpoint.task_folders import state_folders, stored_name
from monitor.errors import MonitorError


def main(args: Namespace) -> None:
    folders = state_folders(args.state_dir)
    if args.task is None and folders not in ([], [args.state_dir]):
        failures = back_up_fleet(args.state_dir, args.out)
        copied = f"{len(folders) - len(failures):,} of {len(folders):,}"
        print(f"Copied the checkpoints of {copied} tasks to {args.out}, and verified them.")
        if failures:
            raise MonitorError("\n".join(failures))
        return
    back_up(_folder_of(args.task, folders) if folders else args.state_dir, args.out)
    print(f"Copied a whole checkpoint to {args.out}, and verified it.")


def _folder_of(task: str | None, folders: list[Path]) -> Path:
    if task is None:
        return folders[0]
    by_name = {stored_name(folder) or folder.name: folder for folder in folders}
    return by_name[chosen(by_name, task)]
