"""Compose `conf/` and the user's overrides with Hydra, and check the result."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from logitlab.config import Settings, no_such_setting
from logitlab.errors import UserError, override, suggestion
from logitlab.workspace.project import Project


@dataclass(frozen=True)
class Request:
    """What was asked for on the command line."""

    overrides: list[str] = field(default_factory=list)
    data: dict[str, str] = field(default_factory=dict)  # FILE and --target, which need no quoting

    @property
    def for_hydra(self) -> list[str]:
        blank = ["data=blank"] if "path" in self.data else []
        # Hydra wants a + before a key that the dictionary does not have yet.
        return blank + [re.sub(r"^(?=data\.reference(\.|=\{))", "++", o) for o in self.overrides]

    def settings(self, composed: DictConfig) -> Settings:
        with hydra_errors():
            values: Any = OmegaConf.to_container(composed, resolve=True)
        values["data"] |= self.data
        return Settings.parse(values)


def composed(project: Project, request: Request) -> DictConfig:
    with hydra_errors(), initialize_config_dir(str(project.conf), version_base="1.3"):
        return compose("config", request.for_hydra)


@contextmanager
def hydra_errors() -> Iterator[None]:
    try:
        yield
    except OverrideParseException as error:
        raise UserError(
            f"Cannot read the setting {error.override}\nWrite KEY=VALUE, and quote unusual text "
            f"twice, for the shell and for Hydra, as in {override('data.positive', '>50K')}."
        ) from None
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        hint = suggestion(name, error.options) if error.options else ""
        raise UserError(f"There is no conf/{group}/{name}.yaml. {hint}") from None
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if unknown := re.match(r"Could not override '([^']+)'", str(error)):
            raise UserError(no_such_setting(unknown[1])) from None
        if "Ambiguous value" in str(error):
            advice = "Write a list as [a,b]. To try several values, use `logitlab sweep`."
            raise UserError(f"{str(error).splitlines()[0]}. {advice}") from None
        raise UserError(f"The settings cannot be composed: {error}") from None
