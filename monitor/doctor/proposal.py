"""What `monitor doctor` prints: a config for one task, or for each of the tasks that share its topics."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from monitor.config import Config, load_task
from monitor.config.classes import canonical
from monitor.config.fleet import MAX_TASKS, task_keys
from monitor.config.loading import TASKS, Tree
from monitor.decode import Intake
from monitor.doctor import sharing
from monitor.doctor.examination import Examination
from monitor.doctor.findings import Draft, Finding, Level, render, tally, without_secrets
from monitor.doctor.resampling import Resampler
from monitor.doctor.sampling import SampleBudget, Sampler, TopicSampler
from monitor.doctor.sharing import Division, Filter, Side
from monitor.doctor.topics import VisibleTopics, visible_topics
from monitor.events import Stream
from monitor.sources.kafka.libraries import open_client
from monitor.sources.kafka.reader import faults_explained
from monitor.sources.registry import transcoder_for

log = logging.getLogger(__name__)

_MOST_EXAMINED = 50  # tasks, each of which takes a pass over the sample


def propose_config(path: Path | None, task: str | None) -> str:
    """Raises `MonitorError` if Kafka or the registry cannot be used."""
    config = load_task(path, task)
    draft = Draft(task_keys(path, task), config)
    logging.getLogger("monitor.decode").setLevel(logging.ERROR)  # rejections are findings here
    log.info("sampling the topics on %s", ", ".join(config.kafka.bootstrap_servers))
    with faults_explained(config.kafka):
        findings = examine(draft, SampleBudget())
    return render(findings, *without_secrets(draft.tree, draft.config))


def examine(draft: Draft, budget: SampleBudget) -> list[Finding]:
    """Samples Kafka, and edits the draft. May raise `Unavailable` and `RegistryUnavailable`."""
    config, unframed = draft.config, Intake()
    with closing(open_client(config.kafka, keys=False, headers=False)) as client:
        sampler = TopicSampler(
            client, config.kafka, transcoder_for(config, config.schema_registry, unframed).transcode, budget
        )
        return examine_tasks(draft, visible_topics(client, config), sampler, unframed)


def examine_tasks(draft: Draft, topics: VisibleTopics, sampler: Sampler, unframed: Intake) -> list[Finding]:
    """A first pass finds the fields. If its sample mixes tasks, then what it says of classes and delays is
    wrong, so each task is examined afresh under its own `where`. The draft's tree may then have `tasks`."""
    given, sample = (draft.tree, draft.config), Resampler(sampler)
    first = Examination(draft, topics, sample, unframed)
    findings, config = first.findings(), draft.config
    predictions = Side(config, None, first.sampled(Stream.PREDICTIONS, 0))
    sources = [Side(config, n, first.sampled(Stream.LABELS, n)) for n in range(len(config.label_sources))]

    def afresh(task: Draft, name: str | None = None) -> list[Finding]:
        return Examination(task, topics, sample.again(name), unframed).findings()

    forgotten = list(sharing.forgotten_filters(config.name, predictions, sources))
    filters = [one for one in forgotten if isinstance(one, Filter)]
    doubts = [one for one in forgotten if isinstance(one, Finding)]
    is_chosen = any(one.side is predictions for one in filters)
    doubts += (one for side, path, _ in filters for one in sharing.unmarked(side, path))
    division = None if is_chosen else sharing.find_division(predictions, sources)
    if isinstance(division, Finding):
        doubts.append(division)
    elif division:
        doubts = list(sharing.unattributed_labels(division, sources))
        doubts += (one for pair in division.paths.items() for one in sharing.unmarked(*pair))
        filters = [one for one in filters if division.paths.get(one.side) != one.path]
        own = [task for task in division.tasks if canonical(task) == canonical(config.name)]
        if not own:
            sample.divide({side: division.paths.get(side) for side in (predictions, *sources)})
            draft.tree, findings = _fleet(given, division, filters, afresh)
            return doubts + findings
        filters += division.filters(own[0])
    if not filters:
        return findings + doubts
    task = Draft(*given)
    findings = [_add_filter(task, one) for one in filters] + doubts + afresh(task)
    draft.tree, draft.config = task.tree, task.config
    return findings


def _add_filter(draft: Draft, missing: Filter) -> Finding:
    side, path, values = missing
    draft.source = side.source or 0
    where = {**draft.section(side.stream).where, path: values}
    written = {key: wanted[0] if len(wanted) == 1 else list(wanted) for key, wanted in where.items()}
    advice = draft.edit({f"{side.stream}.where": written})
    return draft.settled(Finding(Level.FAULT, *sharing.describe(missing), advice))


def _fleet(
    given: tuple[Tree, Config],
    division: Division,
    filters: list[Filter],
    afresh: Callable[[Draft, str], list[Finding]],
) -> tuple[Tree, list[Finding]]:
    busiest = [name for name, _ in division.tasks.most_common(MAX_TASKS)]
    drafts = {name: Draft(*given) for name in sorted(busiest)}
    found = {}
    for name, draft in drafts.items():
        draft.edit({"name": name})
        for missing in (*filters, *division.filters(name)):
            _add_filter(draft, missing)
        if name in busiest[:_MOST_EXAMINED]:
            log.info("examining the task %r", name)
            found[name] = afresh(draft, name)

    path, count = next(iter(division.paths.values())), len(division.tasks)
    seen = f"The sampled predictions have {count:,} values of `{path}`: {tally(division.tasks)}."
    advice = (
        "Set below: `tasks`, with a `name` and a `where` for each. Add any rare task that the sample missed. "
        f"If they are all one classifier's, list `{path}` under `segments` instead."
    )
    findings = [Finding(Level.FIXED, "Several tasks share the topics", seen, advice), *_grouped(found)]
    if count > len(found):
        seen = f"The {len(found)} busiest of {count:,} tasks were examined, and {len(drafts):,} are listed."
        advice = "Run this again on the config below, with --task for each of the others."
        findings.append(Finding(Level.UNSURE, "Some tasks were not examined", seen, advice))
    trees = [{"name": name} | draft.tree for name, draft in drafts.items()]
    defaults = _in_common(trees)
    return defaults | {TASKS: [_beyond(tree, defaults) for tree in trees]}, findings


def _grouped(found: Mapping[str, list[Finding]]) -> Iterator[Finding]:
    """Findings that differ only in their evidence are told once, with the first task's."""
    groups = defaultdict[Finding, dict[str, str]](dict)
    for name, findings in found.items():
        for finding in findings:
            groups[finding._replace(seen="")][name] = finding.seen
    for finding, evidence in groups.items():
        whose = "every task" if len(evidence) == len(found) else ", ".join(evidence)
        name, seen = next(iter(evidence.items()))
        is_alike = len(set(evidence.values())) == 1
        yield finding._replace(
            title=f"{finding.title} ({whose})", seen=seen if is_alike else f"For {name}: {seen}"
        )


def _in_common(trees: Sequence[Tree]) -> Tree:
    common: Tree = {}
    for key, first in trees[0].items():
        values = [tree.get(key) for tree in trees]
        sections = [value for value in values if isinstance(value, dict)]
        if all(value == first for value in values):
            common[key] = first
        elif len(sections) == len(trees) and (inner := _in_common(sections)):
            common[key] = inner
    return common


def _beyond(tree: Tree, defaults: Tree) -> Tree:
    differing = {key: value for key, value in tree.items() if value != defaults.get(key)}
    return {
        key: _beyond(value, defaults[key]) if key in defaults else value for key, value in differing.items()
    }
