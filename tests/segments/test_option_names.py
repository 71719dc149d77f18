"""An error names the parameter in Python, and the flag on the command line."""

import pytest

import fastkm
from fastkm._cli import main


@pytest.mark.parametrize(
    ("text", "parameter", "flag"),
    [
        ("a;b\n1.234;5\n2.345;6\n", "decimal=','", "--decimal ,"),
        ("a,b\n1.5,2.5\nnone left,3.5\n2.5,1.5\n", "`exclude`", "--exclude"),
        ("a,b\n1.5,2.5\n1.5,2.5\n", "lower `k`", "lower -k"),
    ],
)
def test_each_interface_names_its_own_option(text, parameter, flag, tmp_path, capsys):
    (path := tmp_path / "table.csv").write_text(text)

    assert main(["fit", str(path), "-k", "2"]) == 1
    assert flag in capsys.readouterr().err
    with pytest.raises(ValueError, match=parameter) as error:
        fastkm.segment(path, 2)
    assert flag not in str(error.value)
