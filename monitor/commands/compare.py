"""`monitor compare`."""

import sys
from argparse import Namespace
from http import HTTPStatus
from urllib.parse import urlencode

import msgspec

from monitor.commands.replay import bounds_of, config_of, progress_bar, source_of
from monitor.comparing import compare_source
from monitor.config import load_fleet, secrets
from monitor.config.outputs import Web
from monitor.errors import InputError, MonitorError
from monitor.http_client import NoAnswer, basic_authorization, in_background, request
from monitor.outputs.report.comparison import Comparison, Question
from monitor.replay import parse_as_of
from monitor.units import SECOND

_EXIT_STATUS = {"pass": 0, "worse": 3, "inconclusive": 4}
_TIMEOUT = 30 * SECOND
_MAX_QUOTED = 4000


def main(args: Namespace) -> int:
    question = Question(args.baseline, args.candidate, args.metric, args.margin, args.each)
    bounds = bounds_of(args)
    if args.url is not None:
        comparison = _from_service(args, question)
    elif args.predictions is None and not args.kafka:
        raise InputError("name a file of predictions, or give --kafka or --url")
    else:
        config, as_of = config_of(args), parse_as_of(args.as_of)
        with progress_bar() as on_progress:
            comparison = compare_source(
                config, source_of(args, config), question, bounds, as_of=as_of, on_progress=on_progress
            )
    if args.json:
        sys.stdout.buffer.write(msgspec.json.encode(comparison) + b"\n")
    else:
        print(_text(comparison))
    return _EXIT_STATUS[comparison.verdict]


def _text(comparison: Comparison) -> str:
    def number(value: float | None, sign: str = "") -> str:
        return "undefined" if value is None else f"{value:{sign}.4f}"

    rows = [
        ("verdict", f"{comparison.verdict}, at a margin of {comparison.margin:g}"),
        *([("reason", comparison.reason)] if comparison.reason else []),
        ("difference", f"{number(comparison.difference, '+')} in {comparison.metric}"),
        ("bounds", " to ".join(number(bound, "+") for bound in comparison.bounds)),
        ("paired", "yes" if comparison.paired else "no"),
    ]
    for role, side in (("baseline", comparison.baseline), ("candidate", comparison.candidate)):
        rows.append((role, f"{side.name}: {number(side.value)} on {side.outcomes:,} outcomes"))
    if comparison.period:
        rows.append(("period", f"{comparison.period.start} to {comparison.period.stop}"))
    for found in comparison.segments:
        [(field, value)] = found.segment.items()
        change = f"{number(found.baseline.value)} to {number(found.candidate.value)}"
        bounds = " to ".join(number(bound, "+") for bound in found.bounds)
        rows.append(("segment", f"{field} {value!r}: {found.verdict}, {change}, bounds {bounds}"))
    rows += [("warning", warning.message) for warning in comparison.warnings]
    return "\n".join(f"{name:<12}{text}" for name, text in rows)


def _from_service(args: Namespace, question: Question) -> Comparison:
    column_flags = any(key.startswith("config.") and value is not None for key, value in vars(args).items())
    if args.predictions is not None or args.kafka or args.as_of is not None or column_flags:
        raise InputError("--url asks a running service, so it takes no files, --kafka, or flags for reading")
    try:
        url = secrets.http_url(args.url).rstrip("/")
    except ValueError as error:
        raise InputError(f"--url: {error}; credentials come from the config's `web` section") from None
    if "?" in url or "#" in url:
        raise InputError("--url: expected the service's address, with no query (?) or fragment (#)")
    given = vars(question) | {"from": args.start, "to": args.stop, "task": args.task}
    parameters = {name: str(value) for name, value in given.items() if value is not None}
    address = f"{url}/api/v1/compare?{urlencode(parameters)}"
    headers = _authorization(load_fleet(args.config).process.web)
    # A request's own timeout bounds only silence, and a deployment gate must end.
    asking = in_background(lambda: request(address, headers, timeout=_TIMEOUT))
    try:
        status, body = asking.result(_TIMEOUT / SECOND)
    except TimeoutError:
        raise MonitorError(f"{url}: no answer within {_TIMEOUT // SECOND} seconds") from None
    except NoAnswer as error:
        raise MonitorError(f"{url}: cannot reach the service: {error}") from None
    return _decoded(url, status, body)


def _authorization(web: Web) -> dict[str, str]:
    if web.has("token"):
        token = secrets.read(web, "web", "token")
        if not token.isprintable():
            raise InputError("web.token: it holds a line break or a control character")
        return {"Authorization": f"Bearer {token}"}
    if web.username:
        return {"Authorization": basic_authorization(web.username, secrets.read(web, "web", "password"))}
    return {}


def _decoded(url: str, status: int, body: bytes) -> Comparison:
    said = body[:_MAX_QUOTED].decode(errors="replace").strip()
    if status == HTTPStatus.BAD_REQUEST or (status == HTTPStatus.NOT_FOUND and "The tasks are" in said):
        raise InputError(said.replace("?task=NAME", "--task NAME"))
    if status == HTTPStatus.UNAUTHORIZED:
        raise MonitorError(
            f"{url}: HTTP 401; set web.token, or web.username and web.password, as it has them"
        )
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        raise MonitorError(f"{url}: HTTP 503: {said}")
    if status != HTTPStatus.OK:
        raise MonitorError(f"{url}: HTTP {status} from /api/v1/compare; is this the monitor's address?")
    try:
        return msgspec.json.decode(body, type=Comparison)
    except msgspec.DecodeError:
        raise MonitorError(f"{url}: the answer is not a comparison; is this the monitor's address?") from None
