import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import UserError
from common.tables import read_headless_table, read_table


def saved(tmp_path, text):
    (tmp_path / "table.csv").write_bytes(text.encode())
    return tmp_path / "table.csv"


@given(
    values=st.lists(st.floats(-1e9, 1e9).map(lambda value: round(value, 4)), min_size=1, max_size=5),
    separator=st.sampled_from([",", ", ", ";", "\t", "|", " "]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "\ufeff", "Run 3, the lab\n\n", "# comment\n", "sep=;\n"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    decimal_comma=st.booleans(),
    quoted=st.booleans(),
    headless=st.booleans(),
)
def test_every_way_of_saving_gives_the_same_numbers(
    tmp_path, values, separator, newline, title, case, decimal_comma, quoted, headless
):
    mark = "," if decimal_comma and (quoted or "," not in separator) else "."
    rows = [[case("frame"), case("var_x")]] * (not headless)
    rows += [[str(n), f"{value:.4f}".replace(".", mark)] for n, value in enumerate(values)]
    lines = [separator.join(f'"{cell}"' if quoted else cell for cell in row) for row in rows]
    path = saved(tmp_path, (title + "\n\n".join(lines) + f"\n{separator}\n").replace("\n", newline))
    table = read_headless_table(path, ("frame", "var_x"), 2) if headless else read_table(path, ("var_x", "frame"))
    assert table.numbers("var_x").tolist() == values
    assert table.numbers("frame").tolist() == list(range(len(values)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column 'time'"),
        ("time,y\n1,2", "no column 'x'"),
        ("time,x,X\n1,2,3", "'x' appears twice"),
        ("time,x\n1,2\n2,abc", "line 3: x is 'abc'"),
        ("time,x\n1,2\n2", "line 3: x is ''"),
        ("x,time\n# a note\n#DIV/0!,2", "line 3: x is '#DIV/0!'"),
        ("time,x\n1,inf", "line 2: x must be a finite number"),
        ("time,x\n1,2,5", "line 2: more cells than the header"),
        ('time,x\n1,"1,234"', "line 2: x is '1,234', which is ambiguous"),
        ("time;x\n1;1.5\n2;1,234", "line 3: x is '1,234', which is ambiguous"),
    ],
)
def test_a_fault_names_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_table(saved(tmp_path, text), ("time", "x")).numbers("x")
