import json
import warnings

import numpy as np
import pytest
from helpers import refused, yolo_set

import dinodental
from dinodental.arguments import checked
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.images.reading import ImageSource


def test_dir_lists_the_api_and_each_name_loads():
    names = [name for name in dir(dinodental) if not name.startswith("_")]
    assert {"UserError", "compare", "evaluate", "inspect", "load", "register_dataset", "train"} <= set(names)
    assert names == sorted(dinodental.__all__) and all(callable(getattr(dinodental, name)) for name in names)


@pytest.mark.parametrize(
    ("name", "positional", "named", "message"),
    [
        ("train", ("a", "b"), {"epoch": 3}, r"train\(\): has no argument epoch. Did you mean epochs"),
        ("train", ("a",), {}, "missing a required argument: 'out'"),
        ("train", ("a", "b"), {"epochs": "3"}, "epochs should be a valid integer, and is '3'"),
        ("train", ("a", "b"), {"overrides": ["A.B", 1]}, "overrides should be a valid dictionary"),
        ("train", (["a", 3], "b"), {}, r"data should be .*string.*Path"),
        ("train", ("a", "b"), {"resume": "no"}, "resume should be a valid boolean"),
        ("evaluate", (object(), "a"), {}, "model should be a valid string or an instance of Path"),
        ("compare", ("a", "b", "c", 5), {}, "out should be .*Path, and is 5"),
        ("inspect", ("a", "b", "c"), {}, "too many positional"),
        ("register_dataset", (1, "a"), {}, "name should be a valid string"),
    ],
)
def test_a_wrong_argument_is_a_user_error(name, positional, named, message):
    with refused(message):
        getattr(dinodental, name)(*positional, **named)


def test_numpys_values_pass_and_a_librarys_warning_does_not(recwarn):
    @checked
    def predict(image: ImageSource, count: int, threshold: float, flip: bool):
        warnings.warn("of a library", stacklevel=1)
        return count

    assert predict(np.zeros((2, 2)), np.int64(3), np.float32(0.5), np.True_) == 3 and not recwarn
    with refused("image should be .*Path.*Image.*ndarray, and is b'x'"):
        predict(b"x", 1, 1, False)


def test_many_warnings_of_a_kind_take_four_lines_and_the_json_and_the_page_have_all(tmp_path, capsys, command):
    data = yolo_set(
        tmp_path / "set", [f"0 .5 .5 .2 .2\n{number + 7} .5 .5 .2 .2\n0 .5 .5 0 .2" for number in range(20)]
    )
    open_dataset(data, DataOptions())
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 9 and lines[0] == "Warning: 20 of one kind (class ... is not declared), such as"
    content = dinodental.inspect(data, tmp_path / "out")
    assert capsys.readouterr().out.count("row 2: class") == 3
    assert content == json.loads(command("inspect", data, "--json")[1])
    assert sum(problem["kind"] == "class ... is not declared" for problem in content["problems"]) == 20
    assert (tmp_path / "out/index.html").read_text().count("row 2: class") == 20
