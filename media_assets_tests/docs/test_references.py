import inspect
import re
import tomllib

import typer.main

import media_assets as ma
from media_assets.cli.main import app
from media_assets_tests.support import REPOSITORY


def page(name):
    return (REPOSITORY / "docs" / name).read_text()


def test_the_api_page_names_every_public_name_and_every_functions_parameters():
    text = page("api.md")
    assert set(re.findall(r"\bma\.(\w+)", text)) == set(ma.__all__)
    for name in ma.__all__:
        if inspect.isfunction(function := getattr(ma, name)):
            (shown,) = re.findall(rf"ma\.{name}\((.*?)\)`", text)
            parameters = [each for each in inspect.signature(function).parameters if each != "bare"]
            assert re.findall(r"(?:^|, )\**(\w+)", shown) == parameters, name


def test_the_command_page_names_every_command_and_its_options():
    text, commands = page("cli.md"), typer.main.get_command(app).commands
    rows = {found[1]: found[0] for found in re.finditer(r"^\| `([a-z]+)\b.*", text, re.MULTILINE)}
    assert set(rows) == set(commands)
    shared = set(re.findall(r"--[\w-]+", text.partition("| Shared option")[2].partition("\n\n")[0].replace("|---", "")))
    for name, command in commands.items():
        options = {option for each in command.params for option in each.opts if option.startswith("--")}
        assert set(re.findall(r"--[\w-]+", rows[name])) - shared == options - shared, name


def test_the_configuration_page_names_every_variable_and_extra():
    text, variable = page("configuration.md"), r"MEDIA_ASSETS_[A-Z_]+"
    code = "".join(file.read_text() for file in (REPOSITORY / "media_assets").rglob("*.py"))
    assert set(re.findall(variable, text)) == set(re.findall(variable, code))
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r"^\| `([a-z]+)` ", text, re.MULTILINE)) == set(extras) - {"dev"}
