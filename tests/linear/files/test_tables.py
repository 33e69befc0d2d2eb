"""Text tables are read correctly, or rejected with the cause."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sparsa_linear import read

A = np.array([[4.5, 1, 0], [2, 3.5, 0], [0, 0, 1.5]])
B = np.array([1.5, -2.25, 0.0625, 400, 5])
ROW_FIRST = "1,1,4.5\n1,2,1\n2,1,2\n2,2,3.5\n3,3,1.5\n"
COLUMN_FIRST = "1,1,4.5\n2,1,1\n1,2,2\n2,2,3.5\n3,3,1.5\n"
# The first row counts the other rows, and bounds their indices.
SIZE_OR_ENTRY = "3,3,4\n1,1,2\n2,2,2\n2,3,-1\n3,2,-1\n"


@pytest.fixture
def write_table(tmp_path):
    def write_text(text):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write_text


def read_matrix(source):
    return read(source)[0].toarray()


def read_rhs(source):
    return read("gallery:poisson1d:5", source)[1]


@pytest.mark.parametrize(
    "text",
    [
        ROW_FIRST,
        "Stiffness matrix\n" + ROW_FIRST,
        "# my stiffness matrix\n" + ROW_FIRST,
        "row,col,value\n" + ROW_FIRST,
        "col,row,value\n" + COLUMN_FIRST,
        "col_index,row_index,value\n" + COLUMN_FIRST,
        "ColIdx,RowIdx,K\n" + COLUMN_FIRST,
        "# col,row,value\n" + COLUMN_FIRST,
        "% j i value\n% N/m\n" + COLUMN_FIRST.replace(",", " "),
        "Column index\tRow index\tValue\n" + COLUMN_FIRST.replace(",", "\t"),
        "row,col,value\n3,3,1\n" + ROW_FIRST.replace("1.5", "0.5"),
        "3,3\n" + ROW_FIRST,
        "3,3,5\n" + ROW_FIRST,
        "3.0,3.0,5.0\n" + ROW_FIRST,
        "# row,col,value\n3,3,5\n" + ROW_FIRST,
        ",row,col,value\n4,3,3,1.5\n0,1,1,4.5\n1,1,2,1\n2,2,1,2\n3,2,2,3.5\n",
        '"j" "i" "x"\n"1" 1 1 4.5\n"2" 2 1 1\n"3" 1 2 2\n"4" 2 2 3.5\n"5" 3 3 1.5\n',
        "i,j,imag,real\n1,1,0,4.5\n1,2,0,1\n2,1,0,2\n2,2,0,3.5\n3,3,0,1.5\n",
        ",0,1,2\n0,4.5,1,0\n1,2,3.5,0\n2,0,0,1.5\n",
    ],
)
def test_matrix_spellings_are_read(text, write_table):
    assert_array_equal(read_matrix(write_table(text)), A)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("target,source,weight\n" + COLUMN_FIRST, "line 1 .* order of the columns"),
        ("# order: col row value\n" + COLUMN_FIRST, "line 1 .* order of the columns"),
        ("row,col,value,time\n" + ROW_FIRST.replace("\n", ",7\n"), "imaginary part"),
        ("# row col value time\n" + ROW_FIRST.replace("\n", ",7\n"), "imaginary part"),
        ("id,row,col,value\n7,1,1,1.5\n", "imaginary part"),
        (ROW_FIRST.replace("1,1,", "l,l,"), "line 1 is 'l,l,4.5', which mixes text and numbers"),
        ("row,col,value\n" + ROW_FIRST.replace("4.5", ""), "line 2 .* empty"),
        (ROW_FIRST.replace("4.5", ""), "line 1 is '1,1', but must be 3 numbers"),
        ("0,1,2\n" + ROW_FIRST, "pandas' column labels"),
        (SIZE_OR_ENTRY, "size line or an entry"),
        ("row,col,value\n" + SIZE_OR_ENTRY, "line 2 .* size line or an entry"),
        ("3,3,9\n" + ROW_FIRST, "declares 9 entries, but 5 follow"),
        ("%%Matrix Market matrix real symmetric\n" + ROW_FIRST, "must be like"),
        (",a,b\n1,4.5,1\n0,2,3.5\n", "column 1 may only label the rows"),
        ("1 1 2\n2 2 3\n2 1 4\n", "Add :dense or :triplets"),
    ],
)
def test_ambiguous_matrix_is_rejected(text, message, write_table):
    with pytest.raises(ValueError, match=message):
        read(write_table(text))


@pytest.mark.parametrize(
    ("text", "selector", "expected"),
    [
        (SIZE_OR_ENTRY, "sized", [[2, 0, 0], [0, 2, -1], [0, -1, 0]]),
        (SIZE_OR_ENTRY, "unsized", [[2, 0, 0], [0, 2, -1], [0, -1, 4]]),
        ("source,target,weight\n" + ROW_FIRST, "triplets", A),
        ("col,row,value\n" + COLUMN_FIRST, "triplets", A),
        ("1 1 2\n2 2 3\n2 1 4\n", "triplets", [[2, 0], [4, 3]]),
        ("1 1 2\n2 2 3\n2 1 4\n", "dense", [[1, 1, 2], [2, 2, 3], [2, 1, 4]]),
    ],
)
def test_selector_resolves_an_ambiguous_matrix(text, selector, expected, write_table):
    assert_array_equal(read_matrix(f"{write_table(text)}:{selector}"), expected)


def test_size_line_is_recognised_among_decimal_values(write_table):
    path = write_table("3 3 4\n1 1 1.5\n1 2 2.0\n2 2 3.0\n1 1 1.0\n")
    assert_array_equal(read_matrix(path), [[2.5, 2, 0], [0, 3, 0], [0, 0, 0]])


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n-2.25\n0.0625\n400\n5",
        "\ufeffLoad case 3\r\n\r\nb\r\n1.5\r\n-2.25\r\n6.25D-2\r\n+4e2\r\n5\r\n",
        'Loads\n""\nb\n1.5\n-2.25\n0.0625\n400\n5\n',
        "1,5\n-2,25\n0,0625\n400\n5\n",
        "load, kN\n1,50E0\n-2,25E0\n6,25E-2\n4,00E2\n5,00E0\n",
        'b;\n"1,5";\n−2,25;\n;\n0,0625;\n400;\n5;\n',
        '"1.5","-2.25","0.0625","400","5"\n',
        "Case 1,Case 2,Case 3,Case 4,Case 5\n1.5,-2.25,0.0625,400,5\n",
        "# one row\n1.5, -2.25, 0.0625, 400, 5\n",
        "1,5;-2,25;0,0625;400;5\n",
        ",0\n0,1.5\n1,-2.25\n2,0.0625\n3,400\n4,5\n",
        '"","x"\n"1",1.5\n"2",-2.25\n"3",0.0625\n"4",400\n"5",5\n',
        '"x"\n"1" 1.5\n"2" -2.25\n"3" 0.0625\n"4" 400\n"5" 5\n',
    ],
)
def test_rhs_spellings_are_read(text, write_table):
    assert_array_equal(read_rhs(write_table(text)), B)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,5\n2,5\n3,5\n", "line 1 is '1,5', which may be one number or two"),
        ("load, kN\n7,5\n2,5\n3,5\n", "line 2 is '7,5', which may be one number or two"),
        ("1,500\n20\n3,250\n", "decimals or thousands"),
        ("1.234;2\n10.000;3\n", "decimals or thousands"),
        ("1,500.0\n" * 5, "line 1 is '1,500.0', where a comma may separate thousands"),
        ("load, kN\n-1,500.5\n2,050.0\n", "line 2 is '-1,500.5', where a comma may separate"),
        ("250.0\n1,500,000.0\n", "line 2 is '1,500,000.0', where a comma may separate"),
        ("1 234,5\n1 250,0\n", "a space may separate thousands"),
        ("1,5;1\n1.234,5;2\n", "both commas and points"),
        ("1.5\nn/a\n3\n", "line 2 is 'n/a'"),
        ('1.5\n""\n2\n', "line 2 is '\"\"'"),
        ('b\n""\n2\n', "line 2 is an empty cell"),
        ("n/a\n1.5\n", "line 1"),
        ("1.5\n#N/A\n3\n", "line 2"),
        ("1.5,2\n3.5,\n", "line 2"),
        ("node,load\n1,\n2,\n3,\n", "line 2 .* empty"),
        ("node,load\n1,1.5\n2,2.5\n3,3.5\n", "Add :2"),
        ("node,load\n1.0,1.5\n2.0,2.5\n3.0,3.5\n", "Add :2"),
        ("101 1.5\n205 2.5\n150 3.5\n", "Add :2"),
        (",load\n2,1.5\n0,2.5\n1,3.5\n", "Add :2"),
        ("load,node\n1.5,7\n2.5,9\n3.5,8\n", "Add :1"),
        ("1,1,1.5\n1,2,2.5\n2,1,3.5\n", "Add :3"),
        ("1.5\n2\n".encode("utf-16"), "save it as UTF-8"),
        ("", "no row of numbers"),
    ],
)
def test_ambiguous_rhs_is_rejected(text, message, write_table):
    with pytest.raises(ValueError, match=message):
        read_rhs(write_table(text))


@pytest.mark.parametrize(
    ("text", "last_row"),
    [("b1,b2\n" + "1,500.0\n" * 5, [1, 500]), ("1,500.0\n" * 4 + "1,50.0\n", [1, 50])],
)
def test_rhs_comma_separates_columns_if_thousands_are_ruled_out(text, last_row, write_table):
    assert_array_equal(read_rhs(write_table(text)), [[1, 500]] * 4 + [last_row])


def test_rhs_columns_are_selected_by_name_or_number(write_table):
    path = write_table("node;load;other\n" + "".join(f"{k};{v};1\n" for k, v in enumerate(B)))
    assert_array_equal(read_rhs(f"{path}:load"), B)
    assert_array_equal(read_rhs(f"{path}:2"), B)
    assert read_rhs(f"{path}:dense").shape == (5, 3)


@pytest.mark.parametrize("has_index", [False, True])
def test_multiple_rhs_columns_are_read(has_index, write_table):
    frame = pd.DataFrame({"wind": B, "snow": 3 * B})
    assert_array_equal(read_rhs(write_table(frame.to_csv(index=has_index))), frame.to_numpy())


@pytest.mark.parametrize("header", ["re,im", "Real,Imag", "b_re,b_im", "Re(b),Im(b)", "# re im"])
def test_real_and_imaginary_columns_form_one_rhs(header, write_table):
    path = write_table(f"{header}\n" + "1.5,2.5\n" * 5)
    assert_array_equal(read_rhs(path), np.full(5, 1.5 + 2.5j))
