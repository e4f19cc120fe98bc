"""`logitlab use` stores settings in `conf/`, and makes a file the project's data."""

from logitlab.errors import UserError
from logitlab.pipeline.adoption import EarlierData, adopt, earlier_version, refresh
from logitlab.pipeline.workspace.conf_files import COLUMN_KEYS, columns_file, store_settings
from logitlab.pipeline.workspace.data_folder import fill_data_folder
from logitlab.pipeline.workspace.preflight import preflight
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.settings import Request, load_settings

UNSTORABLE_SECTIONS = ("hydra", "sweep")  # they steer one sweep, and are no setting of the pipeline


def use(project: Project, request: Request) -> None:
    _require_storable(project, request)
    choices, keys = _choices_and_keys(project, request)
    has_file = "path" in request.data

    earlier = None
    if has_file:
        earlier = _earlier_data(project, request, config_is_chosen="data" in choices)
    if earlier:
        settings = load_settings(project, request.with_data_config(earlier.name))
    else:
        settings = load_settings(project, request)
    preflight(settings, project)

    wanted = settings.flat()
    values = {key: wanted[key] for key in sorted(keys) if key in wanted}
    if earlier:
        choices["data"] = earlier.name
        values |= refresh(project, earlier, settings, keys)
    elif has_file:
        choices["data"] = adopt(project, settings)
        # The new config holds the data's settings already.
        values = {key: value for key, value in values.items() if not key.startswith("data.")}
        # It may have been started from another config, whose other columns come along.
        inherited = load_settings(project, Request().with_data_config(choices["data"])).flat()
        values |= {key: wanted[key] for key in COLUMN_KEYS if wanted[key] != inherited[key]}
    changed_files = store_settings(project.conf, choices, values)

    stored = load_settings(project).flat()
    for key in request.values_by_key:
        if key in wanted and stored[key] != wanted[key]:
            raise UserError(f"The chosen file in conf/preset/ overrules {key}. Edit it there.")
    if not project.has_git:
        print("DVC needs a git repository, and this folder is not one. Run `git init` here first.")
    if has_file:
        name = choices["data"]
        own_files = [project.conf / "data" / f"{name}.yaml", columns_file(project.conf, name)]
        changed_files = [path for path in own_files if path.exists()]
    names = " and ".join(path.relative_to(project.root).as_posix() for path in changed_files)
    print(f"Look over {names}, then run `uv run dvc repro`.")


def _require_storable(project: Project, request: Request) -> None:
    if not request.overrides and "path" not in request.data:
        raise UserError("Name a file or a setting: logitlab use FILE --target COLUMN")
    if not project.is_clone:
        raise UserError("`logitlab use` works in a project. Try `logitlab new` or `logitlab run`.")
    for key in request.values_by_key:
        is_deletion = key.startswith("~")
        if is_deletion or key.partition(".")[0] in UNSTORABLE_SECTIONS:
            raise UserError(f"`logitlab use` cannot store {key}. Edit conf/ instead.")


def _choices_and_keys(project: Project, request: Request) -> tuple[dict[str, str], set[str]]:
    """Part the choices of a group's file, such as `optimizer=gd`, from keys that get a value."""
    choices = {}
    keys = set()
    for key, value in request.values_by_key.items():
        if (project.conf / key).is_dir():
            choices[key] = value
        else:
            keys.add(".".join(key.split(".")[:2]))  # data.reference.ward is part of data.reference
    if "target" in request.data:
        keys.add("data.target")
    return choices, keys


def _earlier_data(project: Project, request: Request, config_is_chosen: bool) -> EarlierData | None:
    """Find the config that the file continues, unless the user has chosen one."""
    file = project.data_file(request.data["path"])
    fill_data_folder(project)
    if config_is_chosen:
        return None
    target = request.data.get("target") or request.values_by_key.get("data.target") or None
    earlier = earlier_version(project, file, target)
    if earlier is None and target is None:
        raise UserError(f"Say which column of {file.name} to predict: --target COLUMN")
    return earlier
