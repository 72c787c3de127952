"""Reads deploy/Dockerfile, and carries out its steps in a folder that stands for the image's root."""

import json
import os
import re
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from tests.deploy.tools import REPOSITORY, run

_IMAGE_PATH = re.compile(r"(?<![\w.}/])/(opt|usr/src|etc|var/lib)/treefold")


@dataclass
class Stage:
    base: str
    name: str | None
    steps: list[tuple[str, str]] = field(default_factory=list)

    def last(self, instruction: str) -> str:
        return [text for name, text in self.steps if name == instruction][-1]

    @property
    def entrypoint(self) -> list[str]:
        return json.loads(self.last("ENTRYPOINT"))

    @property
    def env(self) -> dict[str, str]:
        return {k: v for name, text in self.steps if name == "ENV" for k, v in _assignments(text).items()}


def stages() -> list[Stage]:
    lines = (REPOSITORY / "deploy/Dockerfile").read_text().replace("\\\n", "").splitlines()
    found: list[Stage] = []
    arguments: dict[str, str] = {}
    for instruction, text in (line.split(" ", 1) for line in lines if line and not line.startswith("#")):
        if instruction == "FROM":
            base, _, name = Template(text).substitute(arguments).partition(" AS ")
            found.append(Stage(base, name or None))
        elif found:
            found[-1].steps.append((instruction, text))
        else:
            arguments |= _assignments(text)
    return found


def copy_context(folder: Path) -> Path:
    """What .dockerignore lets through. Understands the one form that it has: nothing, except for a list."""
    lines = (REPOSITORY / ".dockerignore").read_text().splitlines()
    everything, *rules = (line for line in lines if not line.startswith("#"))
    assert everything == "*" and all(rule.startswith(("!", "**/")) for rule in rules)
    ignore = shutil.ignore_patterns(*(rule[3:] for rule in rules if rule.startswith("**/")))
    folder.mkdir()
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        if (REPOSITORY / name).is_dir():
            shutil.copytree(REPOSITORY / name, folder / name, ignore=ignore)
        else:
            shutil.copy(REPOSITORY / name, folder)
    return folder


def build(folder: Path, python: str, **arguments: str) -> dict[str, str]:
    """Leaves the image in `folder / "root"`, and gives its variables. `python` stands for the base image."""
    context, root = copy_context(folder / "context"), folder / "root"
    run(python, "-m", "venv", folder / "base")
    # Whatever tells pip where its index is.
    index = {k: v for k, v in os.environ.items() if re.fullmatch(r"(?i)PIP_.*|.*_PROXY|SSL_.*|HOME", k)}
    for stage in stages():
        root.mkdir()
        env, workdir = index | {"PATH": f"{folder / 'base/bin'}{os.pathsep}{os.defpath}"}, root
        for instruction, original in stage.tasks:
            text = _IMAGE_PATH.sub(lambda match: f"{root}{match[0]}", original)
            if instruction == "ARG":
                env |= {name: arguments.get(name, value) for name, value in _assignments(text).items()}
            elif instruction == "ENV":
                env |= {name: Template(value).substitute(env) for name, value in _assignments(text).items()}
            elif instruction == "WORKDIR":
                workdir = root / original.lstrip("/")
                workdir.mkdir(parents=True, exist_ok=True)
            elif instruction == "COPY":
                _copy(original.split(), context, root, workdir)
            elif instruction == "RUN":  # Only root can give a folder away.
                command = text if os.geteuid() == 0 else re.sub(r" -[og] \d+", "", text)
                run("sh", "-c", command, cwd=workdir, env=env)
            else:
                assert instruction in ("LABEL", "USER", "EXPOSE", "ENTRYPOINT", "CMD"), instruction
        if stage.name:
            root.rename(folder / stage.name)
    return {name: value for name, value in env.items() if name not in index or name in stage.env}


def _copy(words: list[str], context: Path, root: Path, workdir: Path) -> None:
    if words[0].startswith("--from="):
        context = root.with_name(words.pop(0).removeprefix("--from="))
    *sources, target = words
    destination = root / target[1:] if target.startswith("/") else workdir / target
    for source in (context / source.lstrip("/") for source in sources):
        if source.is_dir():
            shutil.copytree(source, destination, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy(source, destination)


def _assignments(text: str) -> dict[str, str]:
    return dict(word.split("=", 1) for word in shlex.split(text))
